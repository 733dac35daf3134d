#pragma once

#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Marks the modules and tensors that a plan search must leave as they are, by their indices in the `ModuleTree`.
struct Pinned {
    std::vector<bool> modules;
    std::vector<bool> tensors;

    /// Returns the modules and tensors that `pins` match. A pin is written like `Rule::match`, but may match nothing.
    static Pinned by(const std::vector<std::string>& pins, const ModuleTree& tree);

    /// Unpins the modules and tensors that these patterns match. Each is written like `Rule::match`.
    void release(const std::vector<std::string>& matches, const ModuleTree& tree);
    /// Returns a list of pins that reaches exactly the pinned modules and tensors.
    std::vector<std::string> matches(const ModuleTree& tree) const;
};

} // namespace halfwise
