#pragma once

// Finds, before any pass, the steps by which a program changes the tensors that no optimiser trains.

#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// Returns the tree's index of the buffer to which the step assigns its first operand, as in `self.mean = value`. A
/// capture records such an assignment as an `expand_as` of the value to the buffer, whose result nothing reads.
std::optional<std::size_t> assignedBuffer(const CompiledProgram& compiled, std::size_t step);

/// Returns true if the step is the `copy_` that torch.export adds for an assignment to a buffer of the root module.
/// Training skips it, since it overwrites values that the backward pass may need.
bool repeatsAssignment(const CompiledProgram& compiled, std::size_t step);

/// Returns, in order, the steps that compute and store the new values of the weight in `slot` from its old ones. The
/// list is empty if the program never changes that weight.
std::vector<std::size_t> stepsUpdating(const CompiledProgram& compiled, std::size_t slot);

} // namespace halfwise
