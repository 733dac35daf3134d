#pragma once

#include "app/gui/Document.h"

#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

/// Some modules, each for its own code, to sort and to drag. It follows and sets the document's selection.
class ModuleTable : public QTableView
{
public:
    struct Column {
        QString title;
        QString explanation;
        bool isNumber = false;
    };

    struct Cell {
        std::string text;
        std::optional<double> value; ///< what a number sorts by
    };

    struct Row {
        std::size_t module;
        std::vector<Cell> cells;
    };

    /// The first column, with the module's name, comes by itself. It sorts into the order of the rows as given.
    ModuleTable(Document& document, const std::vector<Column>& columns, QWidget* parent = nullptr);

    void setRows(const std::vector<Row>& rows);

private:
    void showSelection();

    class Rows;

    Document& m_document;
    Rows* m_rows;
    QSortFilterProxyModel* m_sorted = new QSortFilterProxyModel(this);
    bool m_selecting = false; ///< while the view and the document tell each other of a selection
};

} // namespace halfwise
