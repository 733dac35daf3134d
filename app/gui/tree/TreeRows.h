#pragma once

#include "app/gui/Item.h"
#include "core/plan/ModuleTree.h"

#include <functional>

namespace halfwise {

/// Where each module and tensor stands in the tree's view. A module's rows are ordered when they are first asked for.
class TreeRows
{
public:
    using Sorter = std::function<void(std::vector<Item>&)>;

    /// With `matches`, those are all the rows, in one flat list.
    void reset(const ModuleTree& tree, std::optional<std::vector<Item>> matches, Sorter sorter);

    const std::optional<std::vector<Item>>& matches() const { return m_matches; }
    /// With no parent, at the top.
    int count(std::optional<Item> parent) const;
    Item at(std::optional<Item> parent, int row) const;
    std::optional<Item> parentOf(Item item) const;
    /// -1 if it is filtered out.
    int rowOf(Item item) const;

private:
    const std::vector<Item>& rowsIn(std::optional<Item> parent) const;
    int& placeOf(Item item) const;

    const ModuleTree* m_tree = nullptr;
    std::optional<std::vector<Item>> m_matches;
    Sorter m_sorter;
    mutable std::vector<Item> m_top;
    mutable std::unordered_map<std::size_t, std::vector<Item>> m_children;
    mutable std::vector<int> m_places; ///< of the modules, and then of the tensors
};

} // namespace halfwise
