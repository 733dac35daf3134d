#pragma once

#include "core/graph/Program.h"

#include <functional>
#include <set>

namespace halfwise {

/// What depends on one value of a program.
struct Dependents {
    std::vector<bool> slots;
    std::set<std::size_t> readers; ///< the operations that read any of them, by step
};

/// Follows the value in `slot` through every operation for which `passesOn` holds, and through writes to views.
/// `storages` gives, by slot, the first slot that shares its memory.
Dependents dependentsOf(const Program& program, const std::vector<std::size_t>& storages, std::size_t slot,
                        const std::function<bool(std::size_t step)>& passesOn = {});

/// The step's own module, and those that compute or hand on its operands. The walk goes back from a step to each
/// operand that `follows` accepts.
std::set<std::size_t> modulesLeadingTo(const Program& program, std::size_t step,
                                       const std::function<bool(const Step&, std::size_t operand)>& follows);

/// The modules that compute the scores behind a choice, back to the nearest layers with a matrix of weights.
std::set<std::size_t> modulesBehindChoice(const Program& program, const ModuleTree& tree, std::size_t step);

/// The slot that a value had before the boundaries that it crossed.
std::size_t slotBeforeBoundaries(const Program& program, std::size_t slot);

} // namespace halfwise
