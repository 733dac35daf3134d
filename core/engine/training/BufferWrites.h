#pragma once

// Finds, before any pass, the steps by which a program changes the tensors that no optimiser trains.

#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// The tree's index of the buffer to which the step assigns its first operand, as in `self.mean = value`.
/// A capture records that as an `expand_as` of the value to the buffer, whose result nothing reads.
std::optional<std::size_t> assignedBuffer(const CompiledProgram& compiled, std::size_t step);

/// Whether the step is the `copy_` that torch.export adds for such an assignment in the root module. Training leaves
/// it out, since it overwrites values that the backward pass may need.
bool repeatsAssignment(const CompiledProgram& compiled, std::size_t step);

/// The operations, in order, that compute the new values of the weight in `slot` from its old ones, and that store
/// them. Empty if the program never changes that weight.
std::vector<std::size_t> stepsUpdating(const CompiledProgram& compiled, std::size_t slot);

} // namespace halfwise
