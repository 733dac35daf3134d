#pragma once

#include "app/gui/plots/Plot.h"

namespace halfwise {

/// One quantity along the steps, for every training run that is shown. A click chooses a step.
class CurvePlot : public Plot
{
    Q_OBJECT

public:
    enum class Quantity { Loss, GradientNorm, Scale };

    CurvePlot(Document& document, Quantity quantity, QWidget* parent = nullptr);

    Sheet sheet() const override;

private:
    void step(int direction) override;
    using Curve = std::vector<double>;

    int addContent() override;
    std::vector<std::string> describe(int point) const override;

    Curve curveOf(const TrainingReport& report, bool ofReference) const;
    void fitVerticalRange(const std::vector<Curve>& curves);
    QCPGraph* addCurve(const Curve& curve, const QPen& pen);
    void addReferences(const std::vector<const Trial*>& shown);
    /// Each run's inf and NaN have a row of their own at the top.
    void addMishaps(const Trial& trial, const Curve& curve, int row);
    void addRule(double step, const QPen& pen);
    /// The value at a share of the height, from the top.
    double belowTop(double share) const;

    Quantity m_quantity;
};

} // namespace halfwise
