#pragma once

#include "app/gui/state/RunState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/plots/ModuleAxis.h"
#include "app/gui/widgets/plots/ReportPlot.h"
#include "core/report/Sheets.h"

namespace halfwise {

/// A plot along the model in the order of execution, as deep as the module tree is open. It has a mark for each closed
/// module with all beneath it, and for each open module's own code. A click on a mark selects its module, and a click
/// on a name beneath opens or closes it.
class ModulePlot : public ReportPlot
{
    Q_OBJECT

public:
    ModulePlot(const ModelState& modelState, const RunState& run, Selection& selection, const QString& title,
               QWidget* parent = nullptr);

    using Marks = std::vector<ModuleSummary>;
    const Marks& marks() const { return m_marks; }

protected:
    virtual void plotMarks(const RunReport& report) = 0;
    /// Returns further lines for a mark's tooltip, about the magnitude that the pointer is at.
    virtual std::vector<std::string> describeHeight(const ModuleSummary& /*mark*/, double /*value*/) const
    {
        return {};
    }
    Sheet sheetOf(const RunReport& report) const override { return moduleSheet(report); }
    /// Returns the place of the mark that covers the own code of the module at a path, if there is one.
    std::optional<std::size_t> placeOf(const std::string& path) const;

    void updateLayout() override;
    std::optional<int> pointAt(const QPoint& position) const override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    void step(int direction) final;
    int populate(const RunReport& report) final;
    std::vector<std::string> describePoint(const RunReport& report, int point) const final;
    void addDepthActions();
    /// Returns the place of the mark that covers a module's own code or else the first within it, or the marks' count.
    std::size_t placeOf(std::size_t module) const;
    void showSelection();

    const ModelState& m_modelState;
    Selection& m_selection;
    Marks m_marks;
    QPointer<QCPItemRect> m_highlight;
    QPointer<ModuleAxis> m_names;
    bool m_hasToggled = false; ///< True if the last press of the mouse opened or closed a module.
};

} // namespace halfwise
