#pragma once

#include "core/plan/ModuleTree.h"

namespace halfwise {

/// What a search must leave as it is, by the tree's indices.
struct Pinned {
    std::vector<bool> modules;
    std::vector<bool> tensors;

    /// A pin reaches what a rule with its match would. One that matches nothing holds nothing.
    static Pinned by(const std::vector<std::string>& pins, const ModuleTree& tree);

    /// Frees what these matches reach.
    void release(const std::vector<std::string>& matches, const ModuleTree& tree);
    /// Pins that hold just this.
    std::vector<std::string> matches(const ModuleTree& tree) const;
};

} // namespace halfwise
