#pragma once

#include "core/engine/exec/Instruction.h"

namespace halfwise {

/// Runs an operator that gathers half values into sums or products, and rounds where CUDA's kernel does.
///
/// A GPU's atomic additions round after each term, so a long sum stalls, while the CPU's kernels mostly add in fp32.
/// The terms come in the order of their indices, where a GPU's order is arbitrary. Absent for a call that rounds alike
/// on both devices. The gradient is that of the plain call.
std::optional<Values> accumulateAsCuda(const Instruction& instruction, const Values& arguments);

} // namespace halfwise
