#pragma once

#include "core/numeric/DType.h"

namespace halfwise {

/// Counts how many of an optimiser step's weight updates took effect, and how many were lost to rounding.
struct UpdateCounts {
    std::uint64_t meant = 0;     ///< The intended updates that are finite and nonzero.
    std::uint64_t lost = 0;      ///< The intended updates that left their weight unchanged.
    std::uint64_t nonFinite = 0; ///< The finite weights that are inf or NaN after the step.
    std::uint64_t stalled = 0;   ///< The finite weights whose divisor is infinite, so that they never move again.
    double squares = 0;          ///< The sum of the squares of the intended updates, before the learning rate.
    double lostSquares = 0;

    void merge(const UpdateCounts& other);
    /// Returns the share of the intended updates that were lost, or nothing if none was intended.
    std::optional<double> lostShare() const;
    /// Returns the share of the intended updates' L2 norm that was lost, or nothing if none was intended.
    std::optional<double> lostNorm() const;
};

/// The contiguous arrays of one optimiser step. The intended update is proportional to `direction / divisor`.
struct UpdateArrays {
    DType dtype; ///< The dtype of `before`, `after` and `divisor`.
    const void* before;
    const void* after;
    const void* divisor; ///< The denominator of each update, as in AdamW, or null for a denominator of 1.
    DType directionType;
    const void* direction;
    double infiniteFrom; ///< The magnitude from which a weight overflows the dtype that the model holds it in.
};

/// Counts a step's lost updates in one pass on the calling thread. If either dtype is fp64, both must be.
UpdateCounts countUpdates(const UpdateArrays& arrays, std::size_t count);

} // namespace halfwise
