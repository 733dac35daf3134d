#include "core/numeric/Compare.h"

#include "core/numeric/Convert.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/Compare.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/Widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

/// Vector code takes multiples of this many values.
constexpr std::size_t kRun = 32;

/// Adds values by the fast path, for finite floats whose squares fit a float. Otherwise adds nothing and returns false.
HWY_INLINE bool addOrdinary(const float* values, const float* reference, std::size_t count, float least,
                            Deviation& deviation)
{
    const hn::CappedTag<float, kRun / 2> d;
    const auto zero = hn::Zero(d);
    auto squares = zero;
    auto referenceSquares = zero;
    auto peak = zero;
    auto widest = zero;
    auto flushable = zero;
    for (std::size_t i = 0; i < count; i += 2 * hn::Lanes(d)) {
        const auto a = hn::LoadU(d, reference + i);
        const auto b = hn::LoadU(d, reference + i + hn::Lanes(d));
        const auto gotA = hn::LoadU(d, values + i);
        const auto gotB = hn::LoadU(d, values + i + hn::Lanes(d));
        const auto offA = hn::Sub(gotA, a);
        const auto offB = hn::Sub(gotB, b);
        squares = hn::Add(squares, hn::MulAdd(offA, offA, hn::Mul(offB, offB)));
        referenceSquares = hn::Add(referenceSquares, hn::MulAdd(a, a, hn::Mul(b, b)));
        peak = hn::Max(peak, hn::Max(hn::Abs(a), hn::Abs(b)));
        widest = hn::Max(widest, hn::Max(hn::Abs(offA), hn::Abs(offB)));
        flushable = hn::Or(
            flushable, hn::Or(hn::IfThenElseZero(hn::Eq(gotA, zero), a), hn::IfThenElseZero(hn::Eq(gotB, zero), b)));
    }
    const float sum = hn::GetLane(hn::SumOfLanes(d, squares));
    const float referenceSum = hn::GetLane(hn::SumOfLanes(d, referenceSquares));
    const float largest = hn::GetLane(hn::MaxOfLanes(d, peak));
    if (!isSoundInFloats(sum, hn::GetLane(hn::MaxOfLanes(d, widest))) || !isSoundInFloats(referenceSum, largest))
        return false;

    deviation.squares += sum;
    deviation.referenceSquares += referenceSum;
    deviation.peak = std::max<double>(deviation.peak, largest);
    if (hn::AllTrue(d, hn::Eq(flushable, zero)))
        return true;
    std::uint32_t flushed = 0;
    double flushedSquares = 0;
#pragma omp simd reduction(+ : flushed, flushedSquares)
    for (std::size_t i = 0; i < count; ++i) {
        const float size = std::abs(reference[i]);
        const float lost = values[i] == 0 && size < least ? size : 0;
        flushed += lost > 0 ? 1 : 0;
        flushedSquares += static_cast<double>(lost) * lost;
    }
    deviation.flushed += flushed;
    deviation.flushedSquares += flushedSquares;
    return true;
}

/// Adds values in parts, so that a stray infinity sends only the values around it down the slow path.
void addFloats(const float* values, const float* reference, std::size_t count, float least, Deviation& deviation)
{
    if (count >= kRun && count % kRun == 0 && addOrdinary(values, reference, count, least, deviation))
        return;
    if (count <= kRun) {
        for (std::size_t i = 0; i < count; ++i)
            deviation.add(values[i], reference[i], least);
        return;
    }
    const std::size_t part = count > 8 * kRun ? 8 * kRun : kRun;
    for (std::size_t done = 0; done < count; done += part)
        addFloats(values + done, reference + done, std::min(part, count - done), least, deviation);
}

HWY_INLINE const float* asFloats(DType dtype, const std::byte* data, std::size_t count, float* room)
{
    if (dtype == DType::Fp32 && reinterpret_cast<std::uintptr_t>(data) % sizeof(float) == 0)
        return reinterpret_cast<const float*>(data);
    widen(dtype, data, count, room);
    return room;
}

Deviation compareSlice(DType dtype, const std::byte* values, DType referenceDType, const std::byte* reference,
                       std::size_t count)
{
    Deviation deviation;
    for (std::size_t done = 0; done < count; done += kBlock) {
        const std::size_t length = std::min(kBlock, count - done);
        const std::byte* got = values + done * byteWidth(dtype);
        const std::byte* wanted = reference + done * byteWidth(referenceDType);
        if (dtype == DType::Fp64 || referenceDType == DType::Fp64) {
            double room[2][kBlock];
            convertValues(dtype, got, DType::Fp64, room[0], length);
            convertValues(referenceDType, wanted, DType::Fp64, room[1], length);
            for (std::size_t i = 0; i < length; ++i)
                deviation.add(room[0][i], room[1][i], leastMagnitude(dtype));
        } else {
            alignas(64) float room[2][kBlock];
            addFloats(asFloats(dtype, got, length, room[0]), asFloats(referenceDType, wanted, length, room[1]), length,
                      static_cast<float>(leastMagnitude(dtype)), deviation);
        }
    }
    return deviation;
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(compareSlice);

Deviation compareValues(DType dtype, const void* values, DType referenceDType, const void* reference, std::size_t count)
{
    constexpr std::size_t kPart = 8 * HWY_NAMESPACE::kBlock;
    std::vector<Deviation> parts((count + kPart - 1) / kPart);
#pragma omp parallel for schedule(static) if (parts.size() > 1)
    for (std::size_t part = 0; part < parts.size(); ++part) {
        const std::size_t done = part * kPart;
        parts[part] = HWY_DYNAMIC_DISPATCH(compareSlice)(
            dtype, static_cast<const std::byte*>(values) + done * byteWidth(dtype), referenceDType,
            static_cast<const std::byte*>(reference) + done * byteWidth(referenceDType), std::min(kPart, count - done));
    }
    Deviation total;
    for (const Deviation& part : parts)
        total.merge(part);
    return total;
}

} // namespace halfwise
#endif
