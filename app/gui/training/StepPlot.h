#pragma once

#include "app/gui/state/TrainingRuns.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// The base of the plots along the steps of training runs. A click chooses a step, which a rule marks.
class StepPlot : public Plot
{
    Q_OBJECT

public:
    StepPlot(const ModelState& modelState, TrainingRuns& training, const QString& title, QWidget* parent = nullptr);

protected:
    /// Adds the plottables and items, and sets the vertical range.
    virtual void addSteps() = 0;
    QCPItemStraightLine* addRule(double step, const QPen& pen);
    /// Returns the column of the run's ranges that covers a step, or else the last before it.
    std::optional<std::size_t> columnAt(int step) const;
    /// Returns up to `count` modules within `ancestor`, by the least headroom that they have had in the selected run.
    std::vector<std::size_t> closestToLimit(std::size_t ancestor, std::size_t count) const;
    /// Returns a tooltip's lines on a module's peak and headroom at a step.
    std::vector<std::string> describeRange(int step, std::size_t module) const;

    const ModelState& m_modelState;
    TrainingRuns& m_training;

private:
    int addContent() override;
    bool growsAtEnd() const override { return true; }
    void step(int direction) override;
};

} // namespace halfwise
