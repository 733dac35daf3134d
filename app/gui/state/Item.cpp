#include "app/gui/state/Item.h"

#include <QAbstractItemView>
#include <QMimeData>

namespace halfwise {
namespace {

/// The data of a drag of items. Only a drag within this process delivers an object of this type.
struct ItemsMimeData : QMimeData {
    std::vector<Item> items;
    int generation = 0;
};

} // namespace

QMimeData* packItems(const QModelIndexList& indexes, int generation)
{
    std::vector<Item> items;
    for (const QModelIndex& index : indexes) {
        if (index.column() == 0)
            items.push_back(index.data(kItemRole).value<Item>());
    }
    return packItems(std::move(items), generation);
}

QMimeData* packItems(std::vector<Item> items, int generation)
{
    auto* data = new ItemsMimeData;
    data->items = std::move(items);
    data->generation = generation;
    data->setData(kItemsMimeType, {});
    return data;
}

std::vector<Item> selectedItems(const QAbstractItemView& view)
{
    // Qt's own lists visit every cell, which takes long with 100,000 rows.
    std::vector<Item> items;
    for (const QItemSelectionRange& range : view.selectionModel()->selection()) {
        for (int row = range.top(); range.left() == 0 && row <= range.bottom(); ++row)
            items.push_back(range.topLeft().sibling(row, 0).data(kItemRole).value<Item>());
    }
    return items;
}

std::vector<Item> unpackItems(const QMimeData* data, int generation)
{
    const auto* own = dynamic_cast<const ItemsMimeData*>(data);
    return own && own->generation == generation ? own->items : std::vector<Item>();
}

} // namespace halfwise
