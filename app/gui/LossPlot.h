#pragma once

#include "app/gui/ReportPlot.h"

namespace halfwise {

/// Each batch's loss under the plan, beside the reference's.
class LossPlot : public ReportPlot
{
    Q_OBJECT

public:
    explicit LossPlot(Document& document, QWidget* parent = nullptr);

private:
    int populate(const RunReport& report) override;
    std::vector<std::string> describePoint(const RunReport& report, int point) const override;
};

} // namespace halfwise
