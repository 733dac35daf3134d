#include "app/gui/tree/TreeRows.h"

namespace halfwise {

void TreeRows::reset(const ModuleTree& tree, std::optional<std::vector<Item>> matches, Sorter sorter)
{
    m_tree = &tree;
    m_matches = std::move(matches);
    m_sorter = std::move(sorter);
    m_top.clear();
    m_children.clear();
    m_places.assign(tree.modules().size() + tree.tensors().size(), -1);
}

int TreeRows::count(std::optional<Item> parent) const
{
    if (!parent)
        return !m_tree ? 0 : m_matches ? static_cast<int>(m_matches->size()) : 1;
    if (m_matches || parent->kind == Item::Kind::Tensor)
        return 0;
    const Module& module = m_tree->modules()[parent->index];
    return static_cast<int>(module.tensors.size() + module.children.size());
}

Item TreeRows::at(std::optional<Item> parent, int row) const
{
    return rowsIn(parent).at(static_cast<std::size_t>(row));
}

std::optional<Item> TreeRows::parentOf(Item item) const
{
    if (m_matches || item == Item())
        return std::nullopt;
    return Item{Item::Kind::Module,
                item.kind == Item::Kind::Tensor ? m_tree->ownerOf(item.index) : m_tree->modules()[item.index].parent};
}

int TreeRows::rowOf(Item item) const
{
    if (placeOf(item) < 0)
        rowsIn(parentOf(item));
    return placeOf(item);
}

int& TreeRows::placeOf(Item item) const
{
    return m_places[item.index + (item.kind == Item::Kind::Tensor ? m_tree->modules().size() : 0)];
}

const std::vector<Item>& TreeRows::rowsIn(std::optional<Item> parent) const
{
    std::vector<Item>& rows = parent ? m_children[parent->index] : m_top;
    if (!rows.empty())
        return rows;
    if (parent) {
        for (const std::size_t tensor : m_tree->modules()[parent->index].tensors)
            rows.push_back({Item::Kind::Tensor, tensor});
        for (const std::size_t child : m_tree->modules()[parent->index].children)
            rows.push_back({Item::Kind::Module, child});
    } else {
        rows = m_matches.value_or(std::vector{Item()});
    }
    m_sorter(rows);
    for (std::size_t row = 0; row < rows.size(); ++row)
        placeOf(rows[row]) = static_cast<int>(row);
    return rows;
}

} // namespace halfwise
