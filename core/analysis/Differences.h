#pragma once

// What the engine measures at the two ends of a pass, and at its choices.

#include "core/numeric/DType.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace halfwise {

/// How an integer or boolean tensor differs from the reference's.
struct IntegerDifference {
    std::uint64_t changed = 0;
    std::uint64_t total = 0;
    std::uint64_t nonZero = 0; ///< in the reference
    std::uint64_t wrapped = 0; ///< values that are off by over half of their dtype's range
    double squares = 0;        ///< of the differences
    double referenceSquares = 0;
    bool isNarrow = false; ///< it has fewer bits than PyTorch's indices, as pixels and sound do

    double share() const { return static_cast<double>(changed) / std::max(static_cast<double>(total), 1.0); }
    /// For a mask, in which a few kept boxes weigh as much as all that were dropped.
    double shareOfRarer() const
    {
        return static_cast<double>(changed) / std::max(static_cast<double>(std::min(nonZero, total - nonZero)), 1.0);
    }
    /// The relative L2 distance.
    double distance() const { return std::sqrt(squares / std::max(referenceSquares, 1.0)); }

    void merge(const IntegerDifference& other)
    {
        changed += other.changed;
        total += other.total;
        nonZero += other.nonZero;
        wrapped += other.wrapped;
        squares += other.squares;
        referenceSquares += other.referenceSquares;
        isNarrow = other.isNarrow;
    }
};

enum class ChoiceKind {
    Index,
    TopK, ///< its difference counts each set of k indices once
    Mask,
    Cast,
};

/// An integer or boolean result that a step made from floating operands, beside the reference's.
struct MeasuredChoice {
    std::size_t step = 0;
    std::size_t slot = 0;
    ChoiceKind kind = ChoiceKind::Index;
    IntegerDifference difference;
    /// It differs as in any healthy run: at a few values on the edge of a comparison, or in the order of the same top
    /// k.
    bool isSlight = false;
};

/// One output of one batch. The comparisons are absent or zero in a run with no reference.
struct MeasuredOutput {
    std::optional<double> error;               ///< of a floating one; infinite if its shape is not the reference's
    std::optional<IntegerDifference> integers; ///< of any other
    std::string reshaped;                      ///< a clause on the two shapes, if they differ
    std::uint64_t values = 0;
    bool finite = true;
    bool referenceIsFinite = true;
    std::uint64_t invalid = 0; ///< NaN and +inf, and -inf only where nothing else is left, since it may be a mask
    std::uint64_t referenceInvalid = 0;

    bool changesIntegers() const { return integers && integers->changed > 0; }
};

/// A model input that its cast on entering the model has changed.
struct InputCast {
    std::string name;
    std::size_t slot = 0;
    DType dtype = DType::Fp32;
    std::uint64_t values = 0;
    double error = 0;
    std::uint64_t overflowed = 0;
    double flushedShare = 0; ///< of its L2 norm
};

} // namespace halfwise
