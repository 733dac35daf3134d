#pragma once

#include "app/gui/widgets/plots/ModulePlot.h"

namespace halfwise {

/// Plots each module's range of magnitudes between the limits of its dtype.
class RangePlot : public ModulePlot
{
    Q_OBJECT

public:
    explicit RangePlot(const ModelState& modelState, const RunState& run, Selection& selection,
                       QWidget* parent = nullptr);

protected:
    RangePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
              QWidget* parent);

    /// Draws the modules' values, after the dtypes' limits have been drawn. By default each module gets a bar.
    virtual void plotValues(const Columns& columns);

private:
    void plotColumns(const RunReport& report, const Columns& columns) override;
    void plotLimits(const Columns& columns);
    void plotReference(const Columns& columns);
    void plotMarks(const RunReport& report, const Columns& columns);
};

} // namespace halfwise
