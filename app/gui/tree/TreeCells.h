#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/tree/TreeFigures.h"
#include "app/gui/widgets/FigureMarks.h"

#include <QCoreApplication>

namespace halfwise {

/// Gives the text, the tooltips and the sort order of the module tree's cells.
class TreeCells
{
    Q_DECLARE_TR_FUNCTIONS(TreeCells)

public:
    enum Column { Name, Planned, Stored, Shape, Size, Peak, Headroom, Error, ColumnCount };

    /// What the plan's autocast does in a module's subtree.
    struct AutocastEffect {
        std::vector<DType> dtypes; ///< What the subtree computes in. Empty if all of it runs with autocast off.
        bool isMeasured = false;   ///< False if `dtypes` holds autocast's dtype, for want of measured values.
    };

    TreeCells(const WindowState& state, const WeightScan& scan)
        : m_state(state), m_figures(state.model, state.plan, state.run, scan)
    {
    }

    static QString heading(int column);
    static QString explanation(int column);

    Mixture mixtureOf(Item item) const;
    /// Returns nothing for a tensor, for a module that made no result in the run, and for a plan without autocast.
    std::optional<AutocastEffect> autocastOf(Item item) const;
    /// Returns the value of a cell in the Size, Peak, Headroom or Error column, if it is known.
    std::optional<double> number(Item item, int column) const;
    std::string text(Item item, int column) const;
    QString toolTip(Item item, int column) const;
    /// True if no row has anything to tell in a column: no figure, no error, ample headroom, or the dtype again.
    bool isBlank(int column) const;
    bool isTied(Item item) const;
    /// Sorts items by a column. Items with no value come last in either order.
    void sort(std::vector<Item>& items, int column, Qt::SortOrder order) const;
    void forgetFigures() { m_figures.forget(); }

private:
    std::vector<std::string> describeTensor(std::size_t index) const;
    std::string describeAutocast(std::size_t module) const;
    std::vector<std::string> describeModule(std::size_t index) const;

    const WindowState& m_state;
    TreeFigures m_figures;
};

} // namespace halfwise
