#pragma once

#include "core/numeric/DType.h"

namespace halfwise {

/// Converts `count` contiguous values between two of `kPlanDTypes`, rounding once to nearest even, as `Tensor.to` does.
/// Either pointer may have any alignment. Returns how many finite values became infinite.
std::uint64_t convertValues(DType from, const void* source, DType to, void* destination, std::size_t count);

} // namespace halfwise
