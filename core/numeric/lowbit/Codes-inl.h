// The arithmetic of low-bit codes, as plain loops for the vectoriser. Highway includes this file once per instruction
// set. `Real` is double for fp64 and float otherwise, and `kDType` is the dtype that each step rounds to.
#if defined(HALFWISE_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HALFWISE_CODES_INL_H
#undef HALFWISE_CODES_INL_H
#else
#define HALFWISE_CODES_INL_H
#endif

#include "core/numeric/Widen-inl.h"
#include "core/numeric/lowbit/Quantise.h"

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

using Element = LowBitFormat::Element;

constexpr float kLargestE4M3 = 448;
constexpr float kLargestE2M1 = 6;

template <DType kDType>
using RealOf = std::conditional_t<kDType == DType::Fp64, double, float>;

/// Calls `work` with the dtype as a template argument.
template <class Work>
HWY_INLINE auto withDType(DType dtype, const Work& work)
{
    switch (dtype) {
    case DType::Fp16: return work.template operator()<DType::Fp16>();
    case DType::Bf16: return work.template operator()<DType::Bf16>();
    case DType::Fp64: return work.template operator()<DType::Fp64>();
    default: return work.template operator()<DType::Fp32>();
    }
}

/// Limits a value to a range. NaN becomes `low`.
template <class Real>
HWY_INLINE Real clamped(Real value, Real low, Real high)
{
    value = value > low ? value : low;
    return value < high ? value : high;
}

/// Rounds a magnitude to nearest even, on the grid of a float with so many mantissa bits and that smallest normal.
/// The adder does it: beside the constant that is added, floats are as far apart as the grid's points.
template <int kMantissaBits>
HWY_INLINE float onGrid(float magnitude, float smallestNormal)
{
    const auto power = sameBits<float>(sameBits<std::uint32_t>(magnitude) & kInfinityBits);
    const float large = (power > smallestNormal ? power : smallestNormal) * (1U << (kFp32MantissaBits - kMantissaBits));
    return (magnitude + large) - large;
}

/// Rounds the exact result of one step, as PyTorch does when it stores it in a tensor of that dtype.
template <DType kDType, class Real>
HWY_INLINE Real stored(Real value)
{
    if constexpr (kDType == DType::Bf16) {
        const auto bits = sameBits<std::uint32_t>(value);
        return sameBits<float>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) & 0xFFFF0000U);
    } else if constexpr (kDType == DType::Fp16) {
        const bool overflows = magnitudeBits(value) >= kFp16InfiniteFrom;
        return std::copysign(overflows ? HUGE_VALF : onGrid<10>(std::fabs(value), 0x1p-14F), value);
    } else {
        return value;
    }
}

/// Rounds a value within ±2^22 to the nearest integer, and a tie to the even one.
template <class Real>
HWY_INLINE Real nearestInteger(Real value)
{
    constexpr Real kLarge = std::is_same_v<Real, float> ? 0x1.8p23 : 0x1.8p52;
    return (value + kLarge) - kLarge;
}

/// PyTorch's cast from fp64 to E4M3 goes through fp32 too.
template <class Real>
HWY_INLINE float nearestE4M3(Real value)
{
    const auto narrow = static_cast<float>(value);
    return std::copysign(onGrid<3>(clamped(std::fabs(narrow), 0.F, kLargestE4M3), 0x1p-6F), narrow);
}

template <class Real>
HWY_INLINE float nearestE2M1(Real value)
{
    float narrow = 0;
    if constexpr (std::is_same_v<Real, double>)
        narrow = narrowToOdd(value);
    else
        narrow = value;
    return std::copysign(onGrid<1>(clamped(std::fabs(narrow), 0.F, kLargestE2M1), 1.F), narrow);
}

/// Returns the bits of a small float, for a value that lies on its grid.
template <int kExponentBits, int kMantissaBits>
HWY_INLINE std::uint32_t bitsOfSmallFloat(float value)
{
    constexpr std::uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
    constexpr std::uint32_t kSmallestNormal = (128 - kBias) << kFp32MantissaBits;
    constexpr float kSubnormalSteps = 1U << (kBias - 1 + kMantissaBits);
    const std::uint32_t size = magnitudeBits(value);
    const auto subnormal = static_cast<std::uint32_t>(static_cast<std::int32_t>(std::fabs(value) * kSubnormalSteps));
    const std::uint32_t normal = (size >> (kFp32MantissaBits - kMantissaBits)) - ((127 - kBias) << kMantissaBits);
    return (size < kSmallestNormal ? subnormal : normal) |
           (sameBits<std::uint32_t>(value) >> 31U << (kExponentBits + kMantissaBits));
}

template <int kExponentBits, int kMantissaBits>
HWY_INLINE float smallFloatOfBits(std::uint32_t bits)
{
    constexpr std::uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
    constexpr std::uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
    constexpr float kSubnormalStep = 1.F / (1U << (kBias - 1 + kMantissaBits));
    const std::uint32_t size = bits & (kSign - 1);
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(size)) * kSubnormalStep;
    const auto normal =
        sameBits<float>((size + ((127 - kBias) << kMantissaBits)) << (kFp32MantissaBits - kMantissaBits));
    const float magnitude = size < (1U << kMantissaBits) ? subnormal : normal;
    return (bits & kSign) != 0 ? -magnitude : magnitude;
}

/// Values with a scale and a zero point each. A level is the number that a code stands for, before scaling.
template <DType kDType, class Real = RealOf<kDType>>
struct Levels {
    const LowBitFormat& format;
    const Real* HWY_RESTRICT scales;
    const Real* HWY_RESTRICT zeros;
    std::size_t count;

    Real greatest() const
    {
        return format.element == Element::Integer ? static_cast<Real>((1U << (format.bits - 1U)) - 1)
               : format.element == Element::E4M3  ? kLargestE4M3
                                                  : kLargestE2M1;
    }
    Real least() const { return -greatest() - (format.element == Element::Integer ? 1 : 0); }

    /// Divides values by their scales. NVFP4's scales are in fp32, and so its quotients are.
    HWY_INLINE void scale(const Real* HWY_RESTRICT values, Real* HWY_RESTRICT scaled) const
    {
        if (format.scaling == LowBitFormat::Scaling::Nv) {
            for (std::size_t i = 0; i < count; ++i)
                scaled[i] = values[i] / scales[i];
        } else if (format.isAsymmetric) {
            for (std::size_t i = 0; i < count; ++i)
                scaled[i] = stored<kDType>(stored<kDType>(values[i] / scales[i]) + zeros[i]);
        } else {
            for (std::size_t i = 0; i < count; ++i)
                scaled[i] = stored<kDType>(values[i] / scales[i]);
        }
    }

    /// Moves scaled values to their nearest levels.
    HWY_INLINE void round(Real* HWY_RESTRICT levels) const
    {
        const Real low = least();
        const Real high = greatest();
        if (format.element == Element::Integer) {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = nearestInteger(clamped(levels[i], low, high));
        } else if (format.element == Element::E4M3) {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = nearestE4M3(levels[i]);
        } else {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = nearestE2M1(levels[i]);
        }
    }

    /// Turns levels into the values that the layer computes with.
    HWY_INLINE void unscale(Real* HWY_RESTRICT levels) const
    {
        for (std::size_t i = 0; i < count; ++i)
            levels[i] = stored<kDType>((levels[i] - zeros[i]) * scales[i]);
    }

    HWY_INLINE void encode(const Real* HWY_RESTRICT levels, std::uint8_t* HWY_RESTRICT codes) const
    {
        const Real low = least();
        const std::size_t size = count; // a byte that is written might be part of `count`, for all the compiler knows
        if (format.element == Element::Integer) {
            for (std::size_t i = 0; i < size; ++i)
                codes[i] = static_cast<std::uint8_t>(static_cast<std::int32_t>(levels[i] - low));
        } else if (format.element == Element::E4M3) {
            for (std::size_t i = 0; i < size; ++i)
                codes[i] = static_cast<std::uint8_t>(bitsOfSmallFloat<4, 3>(static_cast<float>(levels[i])));
        } else {
            for (std::size_t i = 0; i < size; ++i)
                codes[i] = static_cast<std::uint8_t>(bitsOfSmallFloat<2, 1>(static_cast<float>(levels[i])));
        }
    }

    HWY_INLINE void decode(const std::uint8_t* HWY_RESTRICT codes, Real* HWY_RESTRICT levels) const
    {
        const Real low = least();
        if (format.element == Element::Integer) {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = codes[i] + low;
        } else if (format.element == Element::E4M3) {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = smallFloatOfBits<4, 3>(codes[i]);
        } else {
            for (std::size_t i = 0; i < count; ++i)
                levels[i] = smallFloatOfBits<2, 1>(codes[i]);
        }
    }
};

/// The divisor of the values of one group.
template <class Real>
HWY_INLINE Real scaleAt(const QuantisedRows& quantised, std::size_t index)
{
    return static_cast<Real>(quantised.scales[index]) / quantised.quantiser.globalScale;
}

template <class Real>
HWY_INLINE Real zeroAt(const QuantisedRows& quantised, std::size_t index)
{
    const int bits = quantised.quantiser.format.bits;
    return quantised.zeros.empty() ? 0 : static_cast<Real>(quantised.zeros[index] - (1 << (bits - 1)));
}

template <class Real>
HWY_INLINE void loadRow(DType dtype, const void* values, std::size_t row, std::size_t width, Real* out)
{
    const std::byte* start = static_cast<const std::byte*>(values) + row * width * byteWidth(dtype);
    if (dtype != DType::Fp64) {
        if constexpr (std::is_same_v<Real, float>)
            widen(dtype, start, width, out);
        return;
    }
    for (std::size_t i = 0; i < width; ++i)
        out[i] = static_cast<Real>(valueAt<double>(start, i));
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
