#pragma once

#include "app/gui/widgets/plots/ModulePlot.h"

namespace halfwise {

/// Plots how many values each module made infinite, and how many it flushed to zero. It stands beneath a `RangePlot`,
/// which names the marks of both.
class CountPlot : public ModulePlot
{
    Q_OBJECT

public:
    explicit CountPlot(const ModelState& modelState, const RunState& run, Selection& selection,
                       QWidget* parent = nullptr);

private:
    void plotMarks(const RunReport& report) override;
};

} // namespace halfwise
