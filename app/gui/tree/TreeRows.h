#pragma once

#include "app/gui/state/Item.h"
#include "core/plan/tree/ModuleTree.h"

#include <functional>

namespace halfwise {

/// Maps modules and tensors to rows of the tree's view. A module's rows are sorted when they are first needed.
class TreeRows
{
public:
    using Sorter = std::function<void(std::vector<Item>&)>;

    /// Rebuilds the rows for a module tree. If `matches` is given, those items are the only rows, in one flat list.
    void reset(const ModuleTree& tree, std::optional<std::vector<Item>> matches, Sorter sorter);

    const std::optional<std::vector<Item>>& matches() const { return m_matches; }
    /// Returns the number of rows under a parent, or at the top level if there is no parent.
    int count(std::optional<Item> parent) const;
    Item at(std::optional<Item> parent, int row) const;
    std::optional<Item> parentOf(Item item) const;
    /// Returns an item's row under its parent, or -1 if the filter hides the item.
    int rowOf(Item item) const;

private:
    const std::vector<Item>& rowsIn(std::optional<Item> parent) const;
    int& placeOf(Item item) const;

    const ModuleTree* m_tree = nullptr;
    std::optional<std::vector<Item>> m_matches;
    Sorter m_sorter;
    mutable std::vector<Item> m_top;
    mutable std::unordered_map<std::size_t, std::vector<Item>> m_children;
    mutable std::vector<int> m_places; ///< The row of each module and then of each tensor, or -1 where it is not known.
};

} // namespace halfwise
