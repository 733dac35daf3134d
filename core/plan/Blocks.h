#pragma once

// Finds the blocks that a model repeats, from the names of its modules.

#include "core/plan/ModuleTree.h"

namespace halfwise {

/// Returns the module and its counterparts in the other blocks: for "h.0.ln_1", every "h.N.ln_1". Blocks are siblings
/// of one class whose names differ in a number.
std::vector<std::size_t> inEveryBlock(const ModuleTree& tree, std::size_t module);

/// Returns a short list of rule matches, such as "h.*.ln_1", that reach these modules and tensors and no others.
std::vector<std::string> fewMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules,
                                    const std::vector<std::size_t>& tensors);

} // namespace halfwise
