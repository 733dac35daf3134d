#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/training/StepPlot.h"

namespace halfwise {

/// Plots by step the peaks of the modules within the selection, against the limit of the one that comes closest to it.
class PeakPlot : public StepPlot
{
    Q_OBJECT

public:
    PeakPlot(const ModelState& modelState, TrainingRuns& training, const Selection& selection,
             QWidget* parent = nullptr);

    Sheet sheet() const override;

private:
    void addSteps() override;
    std::vector<std::string> describe(int point) const override;
    void addLimit(double limit);

    const Selection& m_selection;
    std::optional<std::size_t> m_closest;
};

} // namespace halfwise
