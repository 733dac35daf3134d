#pragma once

// The blocks that a model repeats, as its names show them.

#include "core/plan/ModuleTree.h"

namespace halfwise {

/// The modules that stand in each block where this one stands in its own, with itself among them. Blocks are siblings
/// of one class whose names differ in a number.
std::vector<std::size_t> inEveryBlock(const ModuleTree& tree, std::size_t module);

/// Few matches that reach these modules and tensors and no others, such as "h.*.ln_1".
std::vector<std::string> fewMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules,
                                    const std::vector<std::size_t>& tensors);

} // namespace halfwise
