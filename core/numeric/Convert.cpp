#include "core/numeric/Convert.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/Convert.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/Widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

template <class T>
HWY_INLINE void storeAt(std::byte* data, std::size_t index, T value)
{
    std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

HWY_INLINE std::uint32_t countFiniteFrom(std::uint32_t threshold, const float* values, std::size_t count)
{
    std::uint32_t found = 0;
    for (std::size_t i = 0; i < count; ++i)
        found += magnitudeBits(values[i]) - threshold < kInfinityBits - threshold ? 1 : 0;
    return found;
}

HWY_INLINE std::uint32_t storeFloats(const float* HWY_RESTRICT values, std::size_t count, DType to,
                                     std::byte* HWY_RESTRICT out)
{
    std::size_t i = 0;
    if (to == DType::Fp16) {
        const hn::ScalableTag<float> wide;
        const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
        auto* halves = reinterpret_cast<hwy::float16_t*>(out);
        for (; kHasFp16Instructions && i + hn::Lanes(wide) <= count; i += hn::Lanes(wide))
            hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, values + i)), narrow, halves + i);
        for (; i < count; ++i)
            storeAt(out, i, toFp16(values[i]));
        return countFiniteFrom(kFp16InfiniteFrom, values, count);
    }
    if (to == DType::Bf16) {
        for (; i < count; ++i)
            storeAt(out, i, toBf16(values[i]));
        return countFiniteFrom(kBf16InfiniteFrom, values, count);
    }
    if (to == DType::Fp32) {
        std::memcpy(out, values, count * sizeof(float));
        return 0;
    }
    for (; i < count; ++i)
        storeAt(out, i, static_cast<double>(values[i]));
    return 0;
}

/// `from` and `to` differ, and `count` is at most one block.
std::uint32_t convertBlock(DType from, const std::byte* source, DType to, std::byte* destination, std::size_t count)
{
    if (from == DType::Fp32 && reinterpret_cast<std::uintptr_t>(source) % sizeof(float) == 0)
        return storeFloats(reinterpret_cast<const float*>(source), count, to, destination);
    alignas(64) float values[kBlock];
    std::uint32_t overflows = 0;
    if (from != DType::Fp64) {
        widen(from, source, count, values);
    } else if (isHalf(to)) {
        for (std::size_t i = 0; i < count; ++i)
            values[i] = narrowToOdd(valueAt<double>(source, i));
    } else {
        for (std::size_t i = 0; i < count; ++i) {
            const auto value = valueAt<double>(source, i);
            values[i] = static_cast<float>(value);
            overflows += std::isinf(values[i]) && !std::isinf(value) ? 1 : 0;
        }
    }
    return overflows + storeFloats(values, count, to, destination);
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(convertBlock);

std::uint64_t convertValues(DType from, const void* source, DType to, void* destination, std::size_t count)
{
    constexpr std::size_t kBlock = HWY_NAMESPACE::kBlock;
    const auto* in = static_cast<const std::byte*>(source);
    auto* out = static_cast<std::byte*>(destination);
    if (from == to) {
        std::copy_n(in, count * byteWidth(from), out);
        return 0;
    }
    std::uint64_t overflows = 0;
#pragma omp parallel for schedule(static) reduction(+ : overflows) if (count >= 32 * kBlock)
    for (std::size_t done = 0; done < count; done += kBlock) {
        overflows += HWY_DYNAMIC_DISPATCH(convertBlock)(from, in + done * byteWidth(from), to,
                                                        out + done * byteWidth(to), std::min(kBlock, count - done));
    }
    return overflows;
}

} // namespace halfwise
#endif
