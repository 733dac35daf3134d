#pragma once

// Finds the blocks that a model repeats, from the names of its modules.

#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Returns the module and its counterparts in the other blocks: for "h.0.ln_1", every "h.N.ln_1". Blocks are siblings
/// of one class whose names differ in a number.
std::vector<std::size_t> inEveryBlock(const ModuleTree& tree, std::size_t module);

/// Returns the modules that hold repeated blocks, directly or further down, and lie in none. They are in tree order.
std::vector<std::size_t> modulesAboveBlocks(const ModuleTree& tree);

/// Returns the names' indices in groups of names that differ only in their numbers, in the order of their first names.
std::vector<std::vector<std::size_t>> groupByNumberedName(const std::vector<const std::string*>& names);

/// Describes modules or tensors whose names differ only in their numbers: "h.*.mlp" for all that there are,
/// "h.[2-7].mlp" where one glob is exact, and otherwise "h.*.mlp (12 of 30)".
std::string describeNumberedNames(const ModuleTree& tree, const std::vector<const std::string*>& names,
                                  bool areTensors);

/// Describes tensors by at most `most` of those patterns, and counts the tensors that they leave out.
std::string describeTensors(const ModuleTree& tree, const std::vector<const std::string*>& names, std::size_t most);

/// Returns a short list of rule matches, such as "h.*.ln_1", that reach these modules and tensors and no others.
std::vector<std::string> fewMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules,
                                    const std::vector<std::size_t>& tensors);
/// Returns a short list of `own:` matches that reach the own code of these modules and of no others.
std::vector<std::string> fewOwnMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules);

} // namespace halfwise
