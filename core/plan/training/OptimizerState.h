#pragma once

#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Marks the modules and tensors of a training checkpoint that are optimiser state, by the tree's indices. A rule
/// reaches them only if it names them.
struct OptimizerState {
    std::vector<bool> modules;
    std::vector<bool> tensors;

    static OptimizerState of(const ModuleTree& tree);
    /// Returns whether a glob names optimiser state: it starts with an optimiser's path, or has a word such as
    /// "exp_avg".
    static bool isNamedBy(const std::string& glob, const ModuleTree& tree);
};

} // namespace halfwise
