#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/training/StepPlot.h"

namespace halfwise {

/// Plots by step the peaks of the modules that come closest to their limits, against those limits. The first few are
/// named, and so is the closest within the selection.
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
    /// Returns the dtype whose limit a module has come closest to.
    DType limitingDType(std::size_t module) const;
    void addPeaks(std::size_t module, const QPen& pen);
    void addLimit(DType dtype);
    void addName(std::size_t module, const QPen& pen, int line);

    const Selection& m_selection;
    std::vector<std::size_t> m_modules; ///< The modules that have a line, the named ones first.
};

} // namespace halfwise
