// Loads blocks of stored values as floats. Highway includes this file once per instruction set.
#if defined(HALFWISE_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HALFWISE_WIDEN_INL_H
#undef HALFWISE_WIDEN_INL_H
#else
#define HALFWISE_WIDEN_INL_H
#endif

#include "core/numeric/DType.h"
#include "core/numeric/FloatBits.h"

#include <hwy/highway.h>

#include <cstddef>

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The number of values that a SIMD loop handles at a time. Several buffers of this length fit the L1 cache together.
constexpr std::size_t kBlock = 2048;

/// True if the instruction set converts fp16 in hardware. Highway's emulation lacks infinities and rounding to nearest.
constexpr bool kHasFp16Instructions = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

template <class T>
HWY_INLINE T valueAt(const std::byte* data, std::size_t index)
{
    T value;
    std::memcpy(&value, data + index * sizeof(T), sizeof(T));
    return value;
}

/// Loads `count` values of fp16, bf16 or fp32 into `out` as floats.
HWY_INLINE void widen(DType dtype, const std::byte* HWY_RESTRICT data, std::size_t count, float* HWY_RESTRICT out)
{
    std::size_t i = 0;
    if (dtype == DType::Fp32) {
        std::memcpy(out, data, count * sizeof(float));
    } else if (dtype == DType::Bf16) {
        for (; i < count; ++i)
            out[i] = fromBf16(valueAt<std::uint16_t>(data, i));
    } else {
        const hn::ScalableTag<float> wide;
        const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
        const auto* halves = reinterpret_cast<const hwy::float16_t*>(data);
        for (; kHasFp16Instructions && i + hn::Lanes(wide) <= count; i += hn::Lanes(wide))
            hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, halves + i)), wide, out + i);
        for (; i < count; ++i)
            out[i] = fromFp16(valueAt<std::uint16_t>(data, i));
    }
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
