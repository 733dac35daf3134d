#pragma once

#include "app/gui/tree/ModuleTreeModel.h"

#include <QTreeView>

namespace halfwise {

/// The module tree, from which modules and tensors are dragged. It follows and sets the document's selection.
class ModuleTreeView : public QTreeView
{
    Q_OBJECT

public:
    ModuleTreeView(Document& document, WeightScan& scan, QWidget* parent = nullptr);

    ModuleTreeModel& rows() { return m_model; }
    /// Takes the keyboard, and selects all that a filter has found.
    void selectMatches();

protected:
    void dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) override;
    void startDrag(Qt::DropActions actions) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void buildHeader();
    void fitColumns();
    /// After a reset, what was expanded and selected before.
    void restoreRows();
    void showSelection();

    Document& m_document;
    ModuleTreeModel m_model;
    std::set<std::size_t> m_expanded;
    std::array<int, TreeCells::ColumnCount> m_widths{};
    std::array<std::optional<bool>, TreeCells::ColumnCount> m_chosen; ///< whether the user wants the column
    bool m_selecting = false; ///< while the view and the document tell each other of a selection
};

} // namespace halfwise
