#pragma once

// What the engine measures of a pass's inputs, its outputs, and its integer and boolean results.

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
    std::uint64_t nonZero = 0; ///< The number of non-zero values in the reference's tensor.
    std::uint64_t wrapped = 0; ///< The number of values that are off by over half of their dtype's range.
    double squares = 0;        ///< The sum of the squared differences from the reference's values.
    double referenceSquares = 0;
    bool isNarrow = false; ///< True if the integer dtype is narrower than int64, as for pixels and audio samples.

    double share() const { return static_cast<double>(changed) / std::max(static_cast<double>(total), 1.0); }
    /// Returns a boolean tensor's changes relative to the rarer of its true and false values, so that sparse results
    /// count.
    double shareOfRarer() const
    {
        return static_cast<double>(changed) / std::max(static_cast<double>(std::min(nonZero, total - nonZero)), 1.0);
    }
    /// Returns the relative L2 distance from the reference.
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
    TopK, ///< The indices of a top-k, which are compared as sets of k.
    Mask,
    Cast,
};

/// A choice compared with the reference's: an integer or boolean result that a step computed from floating operands.
struct MeasuredChoice {
    std::size_t step = 0;
    std::size_t slot = 0;
    ChoiceKind kind = ChoiceKind::Index;
    IntegerDifference difference;
    /// True if the choice differs only as in any healthy run: at a few values on the edge of a comparison, or in the
    /// order of the same top k.
    bool isSlight = false;
};

/// One output of one batch. The comparisons with the reference are absent or zero in a run that has none.
struct MeasuredOutput {
    std::optional<double> error;               ///< A floating output's error, infinite if its shape is wrong.
    std::optional<IntegerDifference> integers; ///< How an integer or boolean output differs.
    std::string reshaped;                      ///< A clause on how the shape differs from the reference's, or empty.
    std::uint64_t values = 0;
    bool finite = true;
    bool referenceIsFinite = true;
    /// The number of NaN and +inf values. -inf may be an attention mask, so it counts only if no value is finite.
    std::uint64_t invalid = 0;
    std::uint64_t referenceInvalid = 0;

    bool changesIntegers() const { return integers && integers->changed > 0; }
};

/// A model input whose values change when it is cast on entering the model.
struct InputCast {
    std::string name;
    std::size_t slot = 0;
    DType dtype = DType::Fp32;
    std::uint64_t values = 0;
    double error = 0;
    std::uint64_t overflowed = 0;
    double flushedShare = 0; ///< The share of the input's L2 norm that is flushed to zero.
};

} // namespace halfwise
