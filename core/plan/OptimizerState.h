#pragma once

#include "core/plan/ModuleTree.h"

namespace halfwise {

/// What belongs to an optimiser in a training checkpoint, by the tree's indices. Only a rule that names it reaches it.
struct OptimizerState {
    std::vector<bool> modules;
    std::vector<bool> tensors;

    static OptimizerState of(const ModuleTree& tree);
    /// Whether the glob begins with an optimiser's path, or spells out a word such as "optim" or "exp_avg".
    static bool isNamedBy(const std::string& glob, const ModuleTree& tree);
};

} // namespace halfwise
