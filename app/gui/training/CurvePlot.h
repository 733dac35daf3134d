#pragma once

#include "app/gui/state/ModelState.h"
#include "app/gui/state/TrainingRuns.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// Plots the loss, gradient norm or loss scale by step for each shown training run. A click chooses a step.
class CurvePlot : public Plot
{
    Q_OBJECT

public:
    enum class Quantity { Loss, GradientNorm, Scale };

    CurvePlot(const ModelState& modelState, TrainingRuns& training, Quantity quantity, QWidget* parent = nullptr);

    Sheet sheet() const override;

private:
    void step(int direction) override;
    using Curve = std::vector<double>;

    int addContent() override;
    std::vector<std::string> describe(int point) const override;

    Curve curveOf(const TrainingReport& report, bool ofReference) const;
    void fitVerticalRange(const std::vector<Curve>& curves);
    QCPGraph* addCurve(const Curve& curve, const QPen& pen);
    void addReferences(const std::vector<const TrainingRun*>& shown);
    /// Marks a training run's skipped steps, and its inf or NaN values in the given row at the top of the plot.
    void markBadSteps(const TrainingRun& run, const Curve& curve, int row);
    void addRule(double step, const QPen& pen);
    /// Returns the vertical coordinate that lies this share of the plot's height below its top.
    double belowTop(double share) const;

    TrainingRuns& m_training;
    Quantity m_quantity;
};

} // namespace halfwise
