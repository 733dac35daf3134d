#pragma once

#include "core/plan/ModuleTree.h"

namespace halfwise {

/// Marks the modules and tensors that a search must leave as they are, by the tree's indices.
struct Pinned {
    std::vector<bool> modules;
    std::vector<bool> tensors;

    /// Marks what the pins reach. A pin is a match as in a rule, but one that matches nothing is no error.
    static Pinned by(const std::vector<std::string>& pins, const ModuleTree& tree);

    /// Unpins the modules and tensors that these matches reach.
    void release(const std::vector<std::string>& matches, const ModuleTree& tree);
    /// Returns a list of pins that reaches exactly the pinned modules and tensors.
    std::vector<std::string> matches(const ModuleTree& tree) const;
};

} // namespace halfwise
