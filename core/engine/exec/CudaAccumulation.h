#pragma once

#include "core/engine/exec/Instruction.h"

namespace halfwise {

/// Runs, on the CPU, an operator that gathers half values into sums or products, and rounds where CUDA's kernel does:
/// after each term, so that a long sum stalls. Terms are taken in index order, where a GPU's order is arbitrary.
/// Returns nothing for a call that rounds alike on both devices. The gradient is that of the plain call.
std::optional<Values> accumulateAsCuda(const Instruction& instruction, const Values& arguments);

} // namespace halfwise
