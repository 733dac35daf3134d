#pragma once

// Bit-level conversions and range checks for one value. The CUDA kernel shares this file, so it needs no library.

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define HALFWISE_PORTABLE __host__ __device__ inline
#else
#define HALFWISE_PORTABLE inline
#endif

namespace halfwise {

template <class To, class From>
HALFWISE_PORTABLE To sameBits(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// The magnitudes, as fp32 bit patterns, from which a value rounds to an infinite, a normal or a nonzero number.
constexpr std::uint32_t kInfinityBits = 0x7F800000;
constexpr std::uint32_t kFp32NormalFrom = 0x00800000;
constexpr std::uint32_t kFp16InfiniteFrom = 0x477FF000; // 65520
constexpr std::uint32_t kFp16NormalFrom = 0x387FE000;   // 2^-14 - 2^-25
constexpr std::uint32_t kFp16NonZeroFrom = 0x33000001;  // just above 2^-25
constexpr std::uint32_t kBf16InfiniteFrom = 0x7F7F8000;
constexpr std::uint32_t kBf16NormalFrom = 0x007F8000;
constexpr std::uint32_t kBf16NonZeroFrom = 0x00008001;

constexpr int kFp32MantissaBits = 23;
constexpr int kExponentBins = 256;

/// Rounds a double to a float by round-to-odd, so that a second rounding, to fp16 or bf16, gives what a single one
/// would have given. Finite values stay finite, nonzero ones stay nonzero, and the exponent never moves up.
HALFWISE_PORTABLE float narrowToOdd(double value)
{
    const auto nearest = static_cast<float>(value);
    const auto back = static_cast<double>(nearest);
    const bool awayFromZero = value > 0 ? back > value : back < value;
    const bool inexact = back > value || back < value;
    return sameBits<float>((sameBits<std::uint32_t>(nearest) - (awayFromZero ? 1U : 0U)) | (inexact ? 1U : 0U));
}

HALFWISE_PORTABLE std::uint32_t magnitudeBits(float value)
{
    return sameBits<std::uint32_t>(value) & 0x7FFFFFFFU;
}

HALFWISE_PORTABLE std::uint32_t magnitudeBits(double value)
{
    return magnitudeBits(narrowToOdd(value));
}

HALFWISE_PORTABLE float fromBf16(std::uint16_t bits)
{
    return sameBits<float>(std::uint32_t{bits} << 16U);
}

HALFWISE_PORTABLE std::uint16_t toBf16(float value)
{
    const auto bits = sameBits<std::uint32_t>(value);
    const std::uint32_t rounded = (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
    return static_cast<std::uint16_t>(magnitudeBits(value) > kInfinityBits ? 0xFFFFU : rounded);
}

HALFWISE_PORTABLE float fromFp16(std::uint16_t bits)
{
    const std::uint32_t size = bits & 0x7FFFU;
    std::uint32_t wide = (size << 13U) + 0x38000000U; // moves the exponent's bias from 15 to 127
    if (size >= 0x7C00U)
        wide |= kInfinityBits;
    if (size < 0x0400U)
        wide = sameBits<std::uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return sameBits<float>(wide | (bits & 0x8000U) << 16U);
}

HALFWISE_PORTABLE std::uint16_t toFp16(float value)
{
    const std::uint32_t size = magnitudeBits(value);
    std::uint32_t narrow = (size - 0x38000000U + 0x0FFFU + ((size >> 13U) & 1U)) >> 13U;
    // Below 2^-14 the adder does the rounding: next to 0.5, floats are as far apart as fp16's subnormals.
    if (size < 0x38800000U)
        narrow = sameBits<std::uint32_t>(sameBits<float>(size) + 0.5F) - sameBits<std::uint32_t>(0.5F);
    if (size >= kFp16InfiniteFrom)
        narrow = size > kInfinityBits ? 0x7E00U | ((size >> 13U) & 0x03FFU) : 0x7C00U;
    return static_cast<std::uint16_t>(narrow | ((sameBits<std::uint32_t>(value) >> 16U) & 0x8000U));
}

/// Counts the finite, nonzero values that a cast would take out of a dtype's normal range.
template <class Count>
struct RangeCounts {
    Count overflow = 0;    ///< The number of values that the cast makes infinite.
    Count belowNormal = 0; ///< The number of nonzero values that the cast makes subnormal or zero.
    Count flushed = 0;     ///< The number of nonzero values that the cast makes zero.

    template <class Other>
    HALFWISE_PORTABLE void add(const RangeCounts<Other>& other)
    {
        overflow += other.overflow;
        belowNormal += other.belowNormal;
        flushed += other.flushed;
    }

    HALFWISE_PORTABLE Count subnormal() const { return belowNormal - flushed; }
};

// Subtracting one wraps a zero round to the top, which keeps it out of the counts of small values.

template <class Count>
HALFWISE_PORTABLE void countForFp16(std::uint32_t magnitude, RangeCounts<Count>& counts)
{
    counts.overflow += magnitude >= kFp16InfiniteFrom ? 1 : 0;
    counts.belowNormal += magnitude - 1 < kFp16NormalFrom - 1 ? 1 : 0;
    counts.flushed += magnitude - 1 < kFp16NonZeroFrom - 1 ? 1 : 0;
}

template <class Count>
HALFWISE_PORTABLE void countForBf16(std::uint32_t magnitude, RangeCounts<Count>& counts)
{
    counts.overflow += magnitude >= kBf16InfiniteFrom ? 1 : 0;
    counts.belowNormal += magnitude - 1 < kBf16NormalFrom - 1 ? 1 : 0;
    counts.flushed += magnitude - 1 < kBf16NonZeroFrom - 1 ? 1 : 0;
}

} // namespace halfwise
