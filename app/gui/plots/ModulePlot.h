#pragma once

#include "app/gui/plots/ReportPlot.h"
#include "core/report/Sheets.h"

namespace halfwise {

/// A plot with a column for each module that made a result, in the order of execution. A click selects the module.
class ModulePlot : public ReportPlot
{
    Q_OBJECT

public:
    ModulePlot(Document& document, const QString& title, QWidget* parent = nullptr);

protected:
    using Columns = std::vector<const ModuleReport*>;

    virtual void plotColumns(const RunReport& report, const Columns& columns) = 0;
    /// Lines for the tooltip, on the place in the module's column that the pointer is at.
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

    std::vector<std::size_t> m_modules; ///< by column
    QPointer<QCPItemRect> m_highlight;
};

} // namespace halfwise
