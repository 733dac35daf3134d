#pragma once

// The distance between a tensor and its reference. The CUDA kernel shares this file, so it is header-only.

#include "core/numeric/DType.h"
#include "core/numeric/FloatBits.h"

#include <cmath>
#include <limits>

namespace halfwise {

/// A reference value below this bound is taken for an attention mask, which each dtype writes with its own minimum.
constexpr double kMaskedBelow = -1e30;

/// Returns the smallest positive value of one of `kPlanDTypes`.
constexpr double leastMagnitude(DType dtype)
{
    return dtype == DType::Fp16   ? 0x1p-24
           : dtype == DType::Bf16 ? 0x1p-133
           : dtype == DType::Fp32 ? 0x1p-149
                                  : 0x1p-1074;
}

/// Returns whether a sum of squares in fp32 neither overflowed nor underflowed. `largest` is the largest magnitude that
/// was squared. The result is false if the values held an inf, a NaN or an attention mask.
HALFWISE_PORTABLE bool isSoundInFloats(float squares, float largest)
{
    return squares < 0x1p120F && (largest == 0 || largest > 0x1p-40F);
}

/// The differences between a tensor's values and their reference, summed over one pass. All-zero bytes are a valid
/// empty result. The sums and `nonFinite` skip the positions where the reference is an attention mask, inf or NaN.
struct Deviation {
    using Count = unsigned long long; // the type that CUDA's atomics take

    double squares = 0; ///< The sum of the squares of a tensor's finite differences from its reference.
    double referenceSquares = 0;
    double flushedSquares = 0; ///< The sum of the reference's squares where the value was flushed to zero.
    double peak = 0;           ///< The reference tensor's largest finite magnitude, attention masks included.
    Count nonFinite = 0;       ///< The number of values whose difference from their reference is inf or NaN.
    Count overflowed = 0;      ///< The number of infinite values whose reference is finite, attention masks included.
    Count flushed = 0;         ///< The number of zeros whose reference is nonzero and too small for the dtype.

    /// Adds one value and its reference. This function defines what the SIMD code and the CUDA kernel must compute.
    /// `Real` is double if either side is fp64, and otherwise float. `least` is `leastMagnitude` of the value's dtype.
    template <class Real>
    HALFWISE_PORTABLE void add(Real value, Real reference, Real least)
    {
        const Real size = reference < 0 ? -reference : reference;
        if (!(size < INFINITY))
            return;
        peak = size > peak ? size : peak;
        overflowed += value == INFINITY || value == -INFINITY ? 1 : 0;
        if (reference < kMaskedBelow)
            return;
        referenceSquares += static_cast<double>(reference) * reference;
        const Real difference = value - reference;
        if (difference > -INFINITY && difference < INFINITY)
            squares += static_cast<double>(difference) * difference;
        else
            ++nonFinite;
        addIfFlushed(value, size, least);
    }

    /// Counts the value if it is zero because its reference, of magnitude `size`, is too small for the value's dtype.
    template <class Real>
    HALFWISE_PORTABLE void addIfFlushed(Real value, Real size, Real least)
    {
        if (value == 0 && size > 0 && size < least) {
            ++flushed;
            flushedSquares += static_cast<double>(size) * size;
        }
    }

    HALFWISE_PORTABLE void merge(const Deviation& other)
    {
        squares += other.squares;
        referenceSquares += other.referenceSquares;
        flushedSquares += other.flushedSquares;
        peak = other.peak > peak ? other.peak : peak;
        nonFinite += other.nonFinite;
        overflowed += other.overflowed;
        flushed += other.flushed;
    }

    /// Returns the relative L2 distance from the reference. An inf or NaN where the reference is finite gives infinity.
    double distance() const
    {
        const double ratio = squares == 0 ? 0 : std::sqrt(squares / referenceSquares);
        return nonFinite > 0 || std::isnan(ratio) ? std::numeric_limits<double>::infinity() : ratio;
    }

    /// Returns the share of the reference's L2 norm that was lost in values flushed to zero.
    double flushedShare() const { return flushedSquares > 0 ? std::sqrt(flushedSquares / referenceSquares) : 0; }

    /// Returns whether two deviations have equal counts, and sums that differ only as the order of addition explains.
    bool agreesWith(const Deviation& other) const
    {
        const auto close = [](double a, double b) { return !std::isfinite(a) || std::abs(a - b) <= 1e-5 * a; };
        return nonFinite == other.nonFinite && overflowed == other.overflowed && flushed == other.flushed &&
               peak == other.peak && close(squares, other.squares) && close(referenceSquares, other.referenceSquares) &&
               close(flushedSquares, other.flushedSquares);
    }
};

} // namespace halfwise
