#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/TableModel.h"

#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

/// A sortable table of modules that follows and sets the window's selection. A dragged row leaves out its children.
class ModuleTable : public QTableView
{
public:
    struct Cell {
        std::string text;
        std::optional<double> value; ///< The value by which a column of numbers sorts.
    };

    struct Row {
        std::size_t module;
        std::vector<Cell> cells;
    };

    /// Creates a table with a column of module names followed by `columns`. Sorting by the name column restores the
    /// order that `setRows` was given.
    ModuleTable(const ModelState& modelState, PlanState& plan, Selection& selection,
                const std::vector<TableModel::Heading>& columns, QWidget* parent = nullptr);

    void setRows(const std::vector<Row>& rows);

private:
    void showSelection();

    class Rows;

    Selection& m_selection;
    Rows* m_rows;
    QSortFilterProxyModel* m_sorted = new QSortFilterProxyModel(this);
    bool m_selecting = false; ///< True while the table and the shared selection update each other.
};

} // namespace halfwise
