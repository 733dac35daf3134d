#include "core/numeric/Updates.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/Updates.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/Widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

template <class Real>
HWY_INLINE const Real* blockAt(DType dtype, const void* data, std::size_t start, std::size_t count, Real* buffer)
{
    if constexpr (std::is_same_v<Real, float>) {
        if (isHalf(dtype)) {
            widen(dtype, static_cast<const std::byte*>(data) + start * byteWidth(dtype), count, buffer);
            return buffer;
        }
    }
    return static_cast<const Real*>(data) + start;
}

template <class Real, bool divides>
HWY_INLINE UpdateCounts countBlock(const Real* before, const Real* after, const Real* direction, const Real* divisor,
                                   Real infiniteFrom, std::size_t count)
{
    constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
    std::uint32_t meant = 0, lost = 0, nonFinite = 0, stalled = 0;
    Real squares = 0, lostSquares = 0;
#pragma omp simd reduction(+ : meant, lost, nonFinite, stalled, squares, lostSquares)
    for (std::size_t i = 0; i < count; ++i) {
        const Real size = std::abs(divides ? direction[i] / divisor[i] : direction[i]);
        const Real change = size < kInfinity ? size : 0;
        const Real lostChange = after[i] == before[i] ? change : 0;
        const std::uint32_t fits = std::abs(after[i]) < infiniteFrom ? 1 : 0;
        meant += change > 0 ? 1 : 0;
        lost += lostChange > 0 ? 1 : 0;
        squares += change * change;
        lostSquares += lostChange * lostChange;
        nonFinite += std::abs(before[i]) < infiniteFrom ? 1 - fits : 0;
        if constexpr (divides)
            stalled += divisor[i] == kInfinity ? fits : 0;
    }
    return {meant, lost, nonFinite, stalled, squares, lostSquares};
}

template <class Real>
HWY_INLINE UpdateCounts countIn(const UpdateArrays& arrays, std::size_t count)
{
    UpdateCounts counts;
    const auto limit = static_cast<Real>(arrays.infiniteFrom);
    alignas(64) Real buffers[4][kBlock];
    for (std::size_t done = 0; done < count; done += kBlock) {
        const std::size_t length = std::min(kBlock, count - done);
        const Real* before = blockAt(arrays.dtype, arrays.before, done, length, buffers[0]);
        const Real* after = blockAt(arrays.dtype, arrays.after, done, length, buffers[1]);
        const Real* direction = blockAt(arrays.directionType, arrays.direction, done, length, buffers[2]);
        const Real* divisor =
            arrays.divisor ? blockAt(arrays.dtype, arrays.divisor, done, length, buffers[3]) : nullptr;
        counts.merge(divisor ? countBlock<Real, true>(before, after, direction, divisor, limit, length)
                             : countBlock<Real, false>(before, after, direction, divisor, limit, length));
    }
    return counts;
}

UpdateCounts countSlice(const UpdateArrays& arrays, std::size_t count)
{
    return arrays.dtype == DType::Fp64 ? countIn<double>(arrays, count) : countIn<float>(arrays, count);
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(countSlice);

void UpdateCounts::merge(const UpdateCounts& other)
{
    meant += other.meant;
    lost += other.lost;
    nonFinite += other.nonFinite;
    stalled += other.stalled;
    squares += other.squares;
    lostSquares += other.lostSquares;
}

std::optional<double> UpdateCounts::lostShare() const
{
    return meant > 0 ? std::optional(static_cast<double>(lost) / static_cast<double>(meant)) : std::nullopt;
}

std::optional<double> UpdateCounts::lostNorm() const
{
    // Squares can leave the range of a float, and then the count has to speak for them.
    return squares > 0 && std::isfinite(squares) ? std::sqrt(lostSquares / squares) : lostShare();
}

UpdateCounts countUpdates(const UpdateArrays& arrays, std::size_t count)
{
    return HWY_DYNAMIC_DISPATCH(countSlice)(arrays, count);
}

} // namespace halfwise
#endif
