#pragma once

#include "app/gui/widgets/plots/ReportPlot.h"
#include "core/report/Sheets.h"

namespace halfwise {

/// Plots each batch's loss under the plan, beside the reference's loss. No line joins the batches, which are
/// unrelated.
class LossPlot : public ReportPlot
{
    Q_OBJECT

public:
    explicit LossPlot(const ModelState& modelState, const RunState& run, QWidget* parent = nullptr);

private:
    Sheet sheetOf(const RunReport& report) const override { return batchSheet(report); }
    int populate(const RunReport& report) override;
    std::vector<std::string> describePoint(const RunReport& report, int point) const override;
};

} // namespace halfwise
