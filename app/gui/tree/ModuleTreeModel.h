#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/tree/TreeCells.h"
#include "app/gui/tree/TreeFilter.h"
#include "app/gui/tree/TreeRows.h"

#include <QAbstractItemModel>

namespace halfwise {

/// The item model of the module tree. The root is the one top-level row, and each module lists its tensors before its
/// children. With a filter, the model is a flat list of the matches under their full names.
class ModuleTreeModel : public QAbstractItemModel
{
    Q_OBJECT

public:
    enum Role {
        /// The role for an item's `Mixture`.
        MixtureRole = kItemRole + 1,
        /// The role for a module's `TreeCells::AutocastEffect`, if it has one.
        AutocastRole,
        PinnedRole,
        TiedRole,
    };

    ModuleTreeModel(WindowState& state, WeightScan& scan, QObject* parent = nullptr);

    static Item itemAt(const QModelIndex& index);
    /// Returns the index of an item's cell, which is invalid if the filter hides the item.
    QModelIndex indexOf(Item item, int column = 0) const;
    void setFilter(const QString& text);
    const TreeCells& cells() const { return m_cells; }
    bool isFiltered() const { return m_rows.matches().has_value(); }

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return TreeCells::ColumnCount; }
    bool hasChildren(const QModelIndex& parent) const override { return rowCount(parent) > 0; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    /// Sorts the rows by a column. Column -1 restores the order in which the network defines its modules.
    void sort(int column, Qt::SortOrder order) override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    /// Returns the findings of the last run and of the selected training run, without stale ones.
    std::vector<const Finding*> findings() const;
    /// Updates the severity icon of each module, and returns true if any has changed.
    bool findMarks();
    std::optional<std::vector<Item>> findMatches() const;
    void arrange(std::optional<std::vector<Item>> matches);
    void refresh(bool mayReorder);
    QVariant foreground(Item item, int column) const;

    WindowState& m_state;
    TreeCells m_cells;
    TreeRows m_rows;
    TreeFilter m_filter;
    int m_sortColumn = -1;
    Qt::SortOrder m_sortOrder = Qt::AscendingOrder;
    std::map<std::size_t, Severity> m_marks; ///< The severity of the worst finding in each module's subtree.
};

} // namespace halfwise
