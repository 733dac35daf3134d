#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/training/StepPlot.h"

namespace halfwise {

/// Plots by step the peaks of the modules that come closest to their limits, against those limits. The first few are
/// named, and so are the closest within the selection and the one that a fix has saved from overflowing.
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
    /// Returns the dtype that holds a module's peak. One that is wider than the rest of the model may still be limited
    /// by the cast of its result.
    DType dtypeOfPeak(std::size_t module) const;
    /// In a run without an overflow, returns the module at fault in another run, or else one that a wider dtype holds
    /// and whose peak exceeds that of `closest`, the module with the least headroom.
    std::optional<std::size_t> findCulprit(std::size_t closest) const;
    /// Returns a pen for each of the first `count` modules. A module keeps its colour from run to run.
    std::vector<QPen> pensOfNamed(std::size_t count);
    void addPeaks(std::size_t module, const QPen& pen);
    void addLimit(DType dtype);
    void addName(std::size_t module, DType narrowest, const QPen& pen, int line);

    const Selection& m_selection;
    std::vector<std::size_t> m_modules; ///< The modules that have a line, the named ones first.
    /// The place in the palette of each module that has been named. It goes by path, since each record is a new model.
    std::map<std::string, std::size_t> m_colors;
};

} // namespace halfwise
