#pragma once

#include "core/graph/Program.h"

#include <functional>
#include <set>

namespace halfwise {

/// The slots and the operations of a program that depend on one value.
struct Dependents {
    std::vector<bool> slots;
    std::set<std::size_t> readers; ///< The indices of the program steps that read the value or one derived from it.
};

/// Returns what depends on the value in `slot`, through writes to views and through every operation for which
/// `passesOn` is true. `storages` gives for each slot the first slot that shares its memory.
Dependents dependentsOf(const Program& program, const std::vector<std::size_t>& storages, std::size_t slot,
                        const std::function<bool(std::size_t step)>& passesOn = {});

/// Returns a step's module, and the modules that compute or hand on its operands. The search goes backwards through
/// each operand that `follows` accepts.
std::set<std::size_t> modulesLeadingTo(const Program& program, std::size_t step,
                                       const std::function<bool(const Step&, std::size_t operand)>& follows);

/// Returns the modules that compute the scores behind a step's choice, back to the nearest layers with a weight matrix.
std::set<std::size_t> modulesBehindChoice(const Program& program, const ModuleTree& tree, std::size_t step);

/// Returns the slot that a value had before it crossed any module boundary.
std::size_t slotBeforeBoundaries(const Program& program, std::size_t slot);

} // namespace halfwise
