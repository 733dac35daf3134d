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

    /// Draws the marks' values, after the dtypes' limits have been drawn. By default each mark gets a bar.
    virtual void plotValues();

private:
    void plotMarks(const RunReport& report) override;
    void plotLimits();
    void plotReference();
    void plotOverflows(const RunReport& report);
};

} // namespace halfwise
