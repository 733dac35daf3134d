#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/tree/ModuleTreeModel.h"

#include <QTreeView>

namespace halfwise {

/// The view of the module tree, from which modules and tensors are dragged. It shows and sets the shared selection
/// and the open modules.
class ModuleTreeView : public QTreeView
{
    Q_OBJECT

public:
    ModuleTreeView(WindowState& state, WeightScan& scan, QWidget* parent = nullptr);

    ModuleTreeModel& rows() { return m_model; }
    /// Takes the keyboard focus, and selects every row that the filter has found.
    void selectMatches();

protected:
    void dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) override;
    void startDrag(Qt::DropActions actions) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    struct Widths {
        int names = 0;
        int chips = 0;
        bool hasShapes = false; ///< False if no row has a class or a shape, as for the modules of a bare checkpoint.
    };

    void buildHeader();
    void fitColumns();
    /// Fits the Dtype column to its widest chip and to autocast's dtypes, and the Stored column to the file's
    /// encodings.
    void fitPrecisions(int chips);
    /// Returns the room that the names and the chips of the rows in sight need.
    Widths widthsInSight() const;
    /// Expands the rows of the open modules, and collapses the others.
    void followOpenModules();
    /// Expands and selects the rows that were expanded and selected before the item model was reset.
    void restoreRows();
    void showSelection();

    WindowState& m_state;
    ModuleTreeModel m_model;
    std::set<std::size_t> m_expanded;
    std::array<int, TreeCells::ColumnCount> m_widths{};
    /// Whether the user has shown or hidden each column. A column with no choice shows if it fits.
    std::array<std::optional<bool>, TreeCells::ColumnCount> m_chosen;
    bool m_selecting = false; ///< True while the view and the shared selection update each other.
};

} // namespace halfwise
