#include "app/gui/state/plan/SubtreeFormats.h"

#include <algorithm>

namespace halfwise {

SubtreeFormats::SubtreeFormats(const ModuleTree& tree, const Plan& plan, const Resolution& resolution) : m_tree(&tree)
{
    if (resolution.formats.empty())
        return;
    m_subtrees.resize(tree.modules().size());
    for (const LinearLayer& layer : linearLayersOf(tree, plan.saved)) {
        if (!layer.weight)
            continue;
        const std::size_t module = tree.ownerOf(*layer.weight);
        const std::optional<LowBitFormat> format = resolution.precisionOfTensor(tree, *layer.weight).format();
        m_layers[module] = format.has_value();
        m_subtrees[module] = format ? Subtree{{*format}} : Subtree{{}, true};
    }
    for (std::size_t module = m_subtrees.size(); module-- > 1;) {
        const Subtree& own = m_subtrees[module];
        Subtree& parent = m_subtrees[tree.modules()[module].parent];
        parent.formats.insert(own.formats.begin(), own.formats.end());
        parent.hasUnquantised = parent.hasUnquantised || own.hasUnquantised;
    }
}

const SubtreeFormats::Subtree& SubtreeFormats::of(std::size_t module) const
{
    static const Subtree none;
    return m_subtrees.empty() ? none : m_subtrees[module];
}

std::optional<LowBitFormat> SubtreeFormats::uniformIn(std::size_t module) const
{
    const Subtree& subtree = of(module);
    return subtree.formats.size() == 1 && !subtree.hasUnquantised ? std::optional(*subtree.formats.begin())
                                                                  : std::nullopt;
}

std::vector<std::size_t> SubtreeFormats::holdersOf(LowBitFormat format, std::size_t module) const
{
    if (!in(module).contains(format))
        return {};
    std::vector<std::size_t> holders;
    if (!uniformIn(module)) {
        for (const std::size_t child : m_tree->modules()[module].children)
            std::ranges::copy(holdersOf(format, child), std::back_inserter(holders));
    }
    return holders.empty() ? std::vector{module} : holders;
}

std::vector<std::size_t> SubtreeFormats::layersIn(std::size_t module, bool areQuantised) const
{
    std::vector<std::size_t> layers;
    for (std::vector<std::size_t> pending{module}; !m_layers.empty() && !pending.empty();) {
        const std::size_t next = pending.back();
        pending.pop_back();
        if (const auto layer = m_layers.find(next); layer != m_layers.end() && layer->second == areQuantised)
            layers.push_back(next);
        const std::vector<std::size_t>& children = m_tree->modules()[next].children;
        pending.insert(pending.end(), children.rbegin(), children.rend());
    }
    return layers;
}

} // namespace halfwise
