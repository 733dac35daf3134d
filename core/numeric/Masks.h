#pragma once

#include "core/numeric/Deviation.h"
#include "core/numeric/Statistics.h"

namespace halfwise {

/// Values at or below this may be a model's way to write "minus infinity" in an attention mask. They may also be true
/// values, so they only excuse an overflow; unlike those below `kMaskedBelow`, they count in ranges and errors.
constexpr double kMaskConstant = -1e9;

/// Returns the largest magnitude among values of a dtype, apart from a mask: a huge negative number, or the dtype's
/// very lowest.
inline double peakWithoutMasks(const Statistics& values, DType dtype)
{
    const bool masks = values.min <= std::max(-limitsOf(dtype).largest, kMaskedBelow);
    return masks ? std::max(values.max, 0.0) : values.absMax();
}

} // namespace halfwise
