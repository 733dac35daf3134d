#pragma once

#include "app/gui/training/StepPlot.h"

namespace halfwise {

/// Plots the loss, gradient norm or loss scale by step for each shown training run.
class CurvePlot : public StepPlot
{
    Q_OBJECT

public:
    enum class Quantity { Loss, GradientNorm, Scale };

    CurvePlot(const ModelState& modelState, TrainingRuns& training, Quantity quantity, QWidget* parent = nullptr);

    Sheet sheet() const override;

private:
    struct Point {
        double step;
        double value;

        bool operator==(const Point&) const = default;
    };
    using Curve = std::vector<Point>;

    void addSteps() override;
    std::vector<std::string> describe(int point) const override;

    /// Returns a step's value, or nothing if the plot has none for it.
    std::optional<double> valueOf(const TrainingReport& report, const StepSummary& step, bool ofReference) const;
    Curve curveOf(const TrainingReport& report, bool ofReference) const;
    void fitVerticalRange(const std::vector<Curve>& curves);
    QCPGraph* addCurve(const Curve& curve, const QPen& pen);
    void addReferences(const std::vector<const TrainingRun*>& shown);
    /// Marks a training run's skipped steps, and its inf or NaN values in the given row at the top of the plot.
    void markBadSteps(const TrainingRun& run, const Curve& curve, int row);
    /// Returns the vertical coordinate that lies this share of the plot's height below its top.
    double belowTop(double share) const;

    Quantity m_quantity;
};

} // namespace halfwise
