#pragma once

#include "core/numeric/DType.h"

namespace halfwise {

/// What became of the changes that an optimiser meant to make to some weights.
struct UpdateCounts {
    std::uint64_t meant = 0;   ///< changes that are finite and not zero
    std::uint64_t lost = 0;    ///< those of them that left their weight as it was
    std::uint64_t spoilt = 0;  ///< finite weights that are inf or NaN afterwards
    std::uint64_t stalled = 0; ///< finite weights whose divisor is infinite, so that they never move again
    double squares = 0;        ///< of the meant changes, before the learning rate
    double lostSquares = 0;

    void merge(const UpdateCounts& other);
    /// Absent if no change was meant.
    std::optional<double> lostShare() const;
    /// The same share of the changes' L2 norm.
    std::optional<double> lostNorm() const;
};

/// Adjacent values of one step. The change that was meant is proportional to `direction / divisor`.
struct UpdateArrays {
    DType dtype; ///< of all but the direction
    const void* before;
    const void* after;
    const void* divisor; ///< null for 1
    DType directionType;
    const void* direction;
    double infiniteFrom; ///< the magnitude that the model's own copy of a weight cannot hold
};

/// One fused pass on the calling thread. With fp64 in either dtype, both must be fp64.
UpdateCounts countUpdates(const UpdateArrays& arrays, std::size_t count);

} // namespace halfwise
