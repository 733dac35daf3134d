#pragma once

#include "app/gui/Document.h"

#include <QAbstractItemModel>
#include <QIcon>

namespace halfwise {

/// The document's modules, each with its own tensors before its children. The root is the one top-level row.
class ModuleTreeModel : public QAbstractItemModel
{
    Q_OBJECT

public:
    enum Column { NameColumn, DTypeColumn, ShapeColumn, SizeColumn, ColumnCount };
    enum Role {
        /// The DType to show as a chip, as an int. A mixed module of a checkpoint with no graph has none.
        ChipRole = kItemRole + 1,
        /// For a mixed module, the bytes beneath it in each of a plan's dtypes, as a list.
        MixtureRole,
    };

    explicit ModuleTreeModel(Document& document, QObject* parent = nullptr);

    static Item itemAt(const QModelIndex& index);
    QModelIndex indexOf(Item item, int column = NameColumn) const;

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& child) const override;
    int rowCount(const QModelIndex& parent) const override;
    int columnCount(const QModelIndex& /*parent*/) const override { return ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    void mark(const std::vector<Finding>& findings);
    /// True if they have changed.
    bool findMarks();
    void refresh();
    std::optional<DType> chipOf(Item item) const;
    std::string text(Item item, int column) const;
    QString toolTip(Item item) const;

    Document& m_document;
    std::map<std::size_t, Severity> m_marks; ///< by module: its gravest finding in a run that is not stale
};

} // namespace halfwise
