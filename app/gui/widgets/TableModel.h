#pragma once

#include "app/gui/state/ModelState.h"

#include <QAbstractTableModel>

namespace halfwise {

/// The base of the window's Qt table models. It supplies the header and the column count from a list of headings.
class TableModel : public QAbstractTableModel
{
public:
    struct Heading {
        QString title;
        QString explanation;   ///< The heading's tooltip.
        bool isNumber = false; ///< True if the column holds numbers, which are aligned to the right.
        /// The order that the first click on the heading sorts into.
        Qt::SortOrder firstOrder = isNumber ? Qt::DescendingOrder : Qt::AscendingOrder;
    };

    TableModel(std::vector<Heading> headings, QObject* parent)
        : QAbstractTableModel(parent), m_headings(std::move(headings))
    {
    }

    int rowCount(const QModelIndex& parent) const final { return parent.isValid() ? 0 : static_cast<int>(size()); }
    int columnCount(const QModelIndex& parent) const final
    {
        return parent.isValid() ? 0 : static_cast<int>(m_headings.size());
    }
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override
    {
        if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({}))
            return {};
        switch (role) {
        case Qt::DisplayRole: return heading(section).title;
        case Qt::ToolTipRole: return heading(section).explanation;
        case Qt::TextAlignmentRole:
            return static_cast<int>((heading(section).isNumber ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter);
        case Qt::InitialSortOrderRole: return heading(section).firstOrder;
        default: return {};
        }
    }
    QVariant data(const QModelIndex& index, int role) const final
    {
        if (!index.isValid())
            return {};
        return role == Qt::TextAlignmentRole ? headerData(index.column(), Qt::Horizontal, role) : cellData(index, role);
    }

protected:
    /// Returns the data of a valid cell, apart from its alignment, which is that of the column's heading.
    virtual QVariant cellData(const QModelIndex& index, int role) const = 0;
    /// Calls `update`, which replaces the rows. If `keepsRows`, the views keep their selection and their scrolling.
    void updateRows(bool keepsRows, const std::function<void()>& update)
    {
        if (!keepsRows)
            beginResetModel();
        update();
        keepsRows ? emit dataChanged(index(0, 0), index(rowCount({}) - 1, columnCount({}) - 1)) : endResetModel();
    }
    /// Replaces the headings from the column `first` on. Call it within an `updateRows` that does not keep the rows.
    void setFurtherHeadings(std::size_t first, const std::vector<Heading>& headings)
    {
        m_headings.resize(first);
        m_headings.insert(m_headings.end(), headings.begin(), headings.end());
    }
    /// Returns the number of rows in the table.
    virtual std::size_t size() const = 0;
    const Heading& heading(int column) const { return m_headings.at(static_cast<std::size_t>(column)); }

private:
    std::vector<Heading> m_headings;
};

/// The base of the tables whose rows give an `Item` under `kItemRole`, and can be dragged to a lane.
class ItemTableModel : public TableModel
{
public:
    ItemTableModel(const ModelState& modelState, std::vector<Heading> headings, QObject* parent)
        : TableModel(std::move(headings), parent), m_modelState(modelState)
    {
    }

    Qt::ItemFlags flags(const QModelIndex& index) const override
    {
        return TableModel::flags(index) | (index.isValid() ? Qt::ItemIsDragEnabled : Qt::NoItemFlags);
    }
    QStringList mimeTypes() const final { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const final
    {
        return packItems(indexes, m_modelState.generation());
    }

protected:
    const ModelState& m_modelState;
};

} // namespace halfwise
