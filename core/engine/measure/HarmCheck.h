#pragma once

#include "core/engine/exec/Executor.h"

#include <set>

namespace halfwise {

/// Which of `calls` return the right result although something in them overflows: each runs again in fp32, on the
/// arguments that it got under the plan. Both executors are at the start of the same batch; `wide` is all fp32.
/// `allowMasks` is false once infinity has reached the model's outputs, where it is evidently no mask.
std::set<std::size_t> findHarmlessCalls(Executor planned, Executor wide, const std::set<std::size_t>& calls,
                                        bool allowMasks);

} // namespace halfwise
