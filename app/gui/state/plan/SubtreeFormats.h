#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The low-bit formats that a plan gives to the linear layers in each module's subtree.
class SubtreeFormats
{
public:
    SubtreeFormats() = default;
    SubtreeFormats(const ModuleTree& tree, const Plan& plan, const Resolution& resolution);

    const std::set<LowBitFormat>& in(std::size_t module) const { return of(module).formats; }
    /// Returns the format of all layers in the subtree that can take one, or nothing if they differ or have none.
    std::optional<LowBitFormat> uniformIn(std::size_t module) const;
    /// Returns the fewest modules within a subtree whose layers all have this format, and that leave none of it out.
    std::vector<std::size_t> holdersOf(LowBitFormat format, std::size_t module) const;
    /// Returns the layers within a subtree that have a format, or else those that could take one and have none.
    std::vector<std::size_t> layersIn(std::size_t module, bool areQuantised) const;

private:
    struct Subtree {
        std::set<LowBitFormat> formats;
        bool hasUnquantised = false; ///< True if one of its layers could take a format, and has none.
    };

    const Subtree& of(std::size_t module) const;

    const ModuleTree* m_tree = nullptr;
    std::vector<Subtree> m_subtrees;      ///< By module. Empty for a plan without formats.
    std::map<std::size_t, bool> m_layers; ///< Whether each layer has a format, by its module.
};

} // namespace halfwise
