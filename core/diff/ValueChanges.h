#pragma once

#include "core/numeric/DType.h"

#include <cstddef>

namespace halfwise {

/// How some values differ from their originals. An inf or a NaN that both sides have in the same place is unchanged.
struct ValueChanges {
    std::uint64_t count = 0;
    std::uint64_t changed = 0;
    std::uint64_t nonFinite = 0; ///< The changed values that are inf or NaN on either side.
    double largest = 0;          ///< The largest difference between two finite values.
    // These sums cover the places where both values are finite. The squares of fp64 values can exceed a double.
    long double squares = 0;
    long double originalSquares = 0;
    /// True if all originals are integers or booleans. Merged with floats, such values count only as values, since the
    /// size of indices and counters would swamp that of the weights.
    bool areIntegers = false;

    /// Returns the relative L2 distance from the originals. It is infinite if an inf or a NaN came or went, or if the
    /// originals are all zero and the values are not.
    double error() const;
    double changedShare() const;
    void merge(const ValueChanges& other);
};

/// Compares `count` contiguous values with their originals. `canWiden` must hold for both dtypes. Unlike
/// `compareValues` alone, which measures a model's outputs, it takes integers, and skips no mask and no NaN.
ValueChanges changesBetween(DType originalDType, const std::byte* originals, DType dtype, const std::byte* values,
                            std::size_t count);

} // namespace halfwise
