#pragma once

#include "app/gui/widgets/plots/RangePlot.h"

namespace halfwise {

/// A heat map of each module's share of values at each power of two, between the limits of its dtype.
class HeatMap : public RangePlot
{
    Q_OBJECT

public:
    explicit HeatMap(const ModelState& modelState, const RunState& run, Selection& selection,
                     QWidget* parent = nullptr);

private:
    void plotValues() override;
    Sheet sheetOf(const RunReport& report) const override { return exponentSheet(report); }
    std::vector<std::string> describeHeight(const ModuleSummary& mark, double value) const override;
};

} // namespace halfwise
