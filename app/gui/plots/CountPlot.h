#pragma once

#include "app/gui/plots/ModulePlot.h"

namespace halfwise {

/// How many values each module made infinite, and how many it flushed to zero.
class CountPlot : public ModulePlot
{
    Q_OBJECT

public:
    explicit CountPlot(Document& document, QWidget* parent = nullptr);

private:
    void plotColumns(const RunReport& report, const Columns& columns) override;
};

} // namespace halfwise
