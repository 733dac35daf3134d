#pragma once

#include "core/numeric/DType.h"

namespace halfwise {

/// Counts how many of an optimiser step's weight updates took effect, and how many were lost to rounding.
struct UpdateCounts {
    std::uint64_t meant = 0;     ///< The number of weights whose intended update is finite and nonzero.
    std::uint64_t lost = 0;      ///< The number of nonzero weight updates that rounded away to no change.
    std::uint64_t nonFinite = 0; ///< The number of finite weights that the optimiser step made inf or NaN.
    std::uint64_t stalled = 0;   ///< The number of finite weights that cannot move: their update's divisor is inf.
    double squares = 0;          ///< The sum of the squared intended weight updates, without the learning rate.
    double lostSquares = 0;

    void merge(const UpdateCounts& other);
    /// Returns the share of the intended weight updates that rounding lost, or nothing if none was intended.
    std::optional<double> lostShare() const;
    /// Returns the share of the intended weight updates' L2 norm that rounding lost, or nothing if none was intended.
    std::optional<double> lostNorm() const;
};

/// The contiguous arrays of one optimiser step. The intended update is proportional to `direction / divisor`.
struct UpdateArrays {
    DType dtype; ///< The dtype of `before`, `after` and `divisor`.
    const void* before;
    const void* after;
    const void* divisor; ///< The denominator of each weight update, as in AdamW, or null for a denominator of 1.
    DType directionType;
    const void* direction;
    double infiniteFrom; ///< The magnitude from which a weight overflows the dtype that the model holds it in.
};

/// Counts the weight updates that an optimiser step lost, on the calling thread. Both dtypes or neither must be fp64.
UpdateCounts countUpdates(const UpdateArrays& arrays, std::size_t count);

} // namespace halfwise
