#pragma once

#include <QModelIndex>

#include <vector>

class QAbstractItemView;

namespace halfwise {

/// Something that can be selected, and moved to a dtype.
struct Item {
    enum class Kind {
        Module,  ///< with everything beneath it
        OwnCode, ///< a module without its children
        Tensor,
    };

    Kind kind = Kind::Module;
    std::size_t index = 0; ///< into the tree's modules or tensors

    bool operator==(const Item&) const = default;
};

constexpr const char* kItemsMimeType = "application/x-halfwise-items";

/// Under this role, the tree's and the lanes' models give a row's Item.
constexpr int kItemRole = Qt::UserRole;

/// `generation` is the document's. Indices mean nothing to another model or another window.
QMimeData* packItems(const QModelIndexList& indexes, int generation);
QMimeData* packItems(std::vector<Item> items, int generation);
/// The view's selected rows.
std::vector<Item> selectedItems(const QAbstractItemView& view);
/// Empty for a drag that came from anywhere else.
std::vector<Item> unpackItems(const QMimeData* data, int generation);

} // namespace halfwise
