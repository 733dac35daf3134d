#pragma once

#include "app/gui/tree/TreeCells.h"
#include "app/gui/tree/TreeFilter.h"
#include "app/gui/tree/TreeRows.h"

#include <QAbstractItemModel>

namespace halfwise {

/// The document's modules, each with its own tensors before its children, under the root as the one top-level row.
/// With a filter it is a flat list of the matches, under their whole names.
class ModuleTreeModel : public QAbstractItemModel
{
    Q_OBJECT

public:
    enum Role {
        /// The DType to show as a chip, as an int.
        ChipRole = kItemRole + 1,
        /// For a mixed module, the bytes beneath it in each of a plan's dtypes, as a list.
        MixtureRole,
        PinnedRole,
        TiedRole,
    };

    ModuleTreeModel(Document& document, WeightScan& scan, QObject* parent = nullptr);

    static Item itemAt(const QModelIndex& index);
    /// Invalid if it is filtered out.
    QModelIndex indexOf(Item item, int column = 0) const;
    void setFilter(const QString& text);
    bool isFiltered() const { return m_rows.matches().has_value(); }

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return TreeCells::ColumnCount; }
    bool hasChildren(const QModelIndex& parent) const override { return rowCount(parent) > 0; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    /// Column -1 is the model's own order.
    void sort(int column, Qt::SortOrder order) override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    /// Those of the last run and of the chosen training run, unless they are stale.
    std::vector<const Finding*> findings() const;
    /// True if they have changed.
    bool findMarks();
    std::optional<std::vector<Item>> findMatches() const;
    void arrange(std::optional<std::vector<Item>> matches);
    void refresh(bool mayReorder);
    QVariant foreground(Item item, int column) const;

    Document& m_document;
    TreeCells m_cells;
    TreeRows m_rows;
    TreeFilter m_filter;
    int m_sortColumn = -1;
    Qt::SortOrder m_sortOrder = Qt::AscendingOrder;
    std::map<std::size_t, Severity> m_marks; ///< by module: the gravest finding in it or beneath it
};

} // namespace halfwise
