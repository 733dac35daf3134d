#pragma once

#include "app/gui/state/RunState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/plots/ReportPlot.h"
#include "core/report/Sheets.h"

namespace halfwise {

/// A plot with a column for each module that computed a value, in the order of execution. A click selects the module.
class ModulePlot : public ReportPlot
{
    Q_OBJECT

public:
    ModulePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
               QWidget* parent = nullptr);

protected:
    using Columns = std::vector<const ModuleReport*>;

    virtual void plotColumns(const RunReport& report, const Columns& columns) = 0;
    /// Returns further lines for a module's tooltip, about the magnitude that the pointer is at.
    virtual std::vector<std::string> describeHeight(const ModuleReport& /*module*/, double /*value*/) const
    {
        return {};
    }
    Sheet sheetOf(const RunReport& report) const override { return moduleSheet(report); }

private:
    void step(int direction) final;
    int populate(const RunReport& report) final;
    std::vector<std::string> describePoint(const RunReport& report, int point) const final;
    void showSelection();

    const ModelState& m_modelState;
    Selection& m_selection;
    std::vector<std::size_t> m_modules; ///< For each column of the plot, its module's index in the module tree.
    QPointer<QCPItemRect> m_highlight;
};

} // namespace halfwise
