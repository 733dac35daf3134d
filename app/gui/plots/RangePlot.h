#pragma once

#include "app/gui/plots/ModulePlot.h"

namespace halfwise {

/// Each module's magnitudes, from the smallest to the largest, between the limits of its dtype.
class RangePlot : public ModulePlot
{
    Q_OBJECT

public:
    explicit RangePlot(Document& document, QWidget* parent = nullptr);

protected:
    RangePlot(Document& document, const QString& title, QWidget* parent);

    /// What stands between the limits.
    virtual void plotValues(const Columns& columns);

private:
    void plotColumns(const RunReport& report, const Columns& columns) override;
    void plotLimits(const Columns& columns);
    void plotReference(const Columns& columns);
    void plotMarks(const RunReport& report, const Columns& columns);
};

} // namespace halfwise
