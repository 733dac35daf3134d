#pragma once

#include <QModelIndex>

#include <vector>

class QAbstractItemView;

namespace halfwise {

/// A module or a tensor, which the user can select and move to a lane.
struct Item {
    enum class Kind {
        Module,  ///< A module with its whole subtree.
        OwnCode, ///< A module without its children.
        Tensor,
    };

    /// What a lane's row holds of a module's subtree, where low-bit formats divide that between lanes.
    enum class Part { All, Quantised, Unquantised };

    Kind kind = Kind::Module;
    std::size_t index = 0; ///< The item's index in `ModuleTree::modules` or, for a tensor, in `ModuleTree::tensors`.
    Part part = Part::All;

    bool operator==(const Item&) const = default;
};

constexpr const char* kItemsMimeType = "application/x-halfwise-items";

/// The Qt data role that gives the `Item`, a module or a tensor, that a row shows.
constexpr int kItemRole = Qt::UserRole;

/// Packs the items of some rows for a drag. `generation` is the open model's `ModelState::generation`, since the items'
/// indices mean nothing in another model.
QMimeData* packItems(const QModelIndexList& indexes, int generation);
QMimeData* packItems(std::vector<Item> items, int generation);
/// Returns the items of a view's selected rows.
std::vector<Item> selectedItems(const QAbstractItemView& view);
/// Returns the items of a drag, or none if the drag comes from another program or from a model that was open earlier.
std::vector<Item> unpackItems(const QMimeData* data, int generation);

} // namespace halfwise
