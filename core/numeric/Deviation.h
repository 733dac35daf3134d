#pragma once

// Header-only, and shared with the CUDA kernel.

#include "core/numeric/DType.h"
#include "core/numeric/FloatBits.h"

#include <cmath>
#include <limits>

namespace halfwise {

/// A reference below this is an attention mask, which each dtype writes in its own way.
constexpr double kMaskedBelow = -1e30;

/// The least magnitude that a plan's dtype holds, other than zero.
constexpr double leastMagnitude(DType dtype)
{
    return dtype == DType::Fp16   ? 0x1p-24
           : dtype == DType::Bf16 ? 0x1p-133
           : dtype == DType::Fp32 ? 0x1p-149
                                  : 0x1p-1074;
}

/// Whether a sum of squares in floats lost nothing to either end of their range. `largest` is the largest magnitude
/// that was squared. An infinity, a NaN or a mask among them makes it false.
HALFWISE_PORTABLE bool isSoundInFloats(float squares, float largest)
{
    return squares < 0x1p120F && (largest == 0 || largest > 0x1p-40F);
}

/// What one pass over some values and their reference yields. Zero bytes are the empty one.
/// The sums and `spoilt` leave out the places that the reference masks, or where it is not finite.
struct Deviation {
    using Count = unsigned long long; // the type that CUDA's atomics take

    double squares = 0; ///< of the finite differences
    double referenceSquares = 0;
    double flushedSquares = 0; ///< of the reference, where the value was flushed
    double peak = 0;           ///< the reference's largest finite magnitude, masks included
    Count spoilt = 0;          ///< differences that are not finite
    Count overflowed = 0;      ///< infinite values whose reference is finite, masks included
    Count flushed = 0;         ///< zeros whose reference is not zero, and too small for their dtype

    /// The definition, one place at a time. `Real` is double if either side is, and otherwise float.
    /// `least` is the `leastMagnitude` of the value's dtype.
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
            ++spoilt;
        addIfFlushed(value, size, least);
    }

    /// `size` is the reference's magnitude.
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
        spoilt += other.spoilt;
        overflowed += other.overflowed;
        flushed += other.flushed;
    }

    /// The relative L2 distance. A value that is not finite where the reference is makes it infinite.
    double distance() const
    {
        const double ratio = squares == 0 ? 0 : std::sqrt(squares / referenceSquares);
        return spoilt > 0 || std::isnan(ratio) ? std::numeric_limits<double>::infinity() : ratio;
    }

    /// The share of the reference's L2 norm that the flushed values held.
    double flushedShare() const { return flushedSquares > 0 ? std::sqrt(flushedSquares / referenceSquares) : 0; }

    /// Equal counts, and sums that differ by no more than the order of addition explains.
    bool agreesWith(const Deviation& other) const
    {
        const auto close = [](double a, double b) { return !std::isfinite(a) || std::abs(a - b) <= 1e-5 * a; };
        return spoilt == other.spoilt && overflowed == other.overflowed && flushed == other.flushed &&
               peak == other.peak && close(squares, other.squares) && close(referenceSquares, other.referenceSquares) &&
               close(flushedSquares, other.flushedSquares);
    }
};

} // namespace halfwise
