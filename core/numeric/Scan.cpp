#include "core/numeric/Scan.h"

#include <omp.h>

#include <utility>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/Scan.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/Widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

/// Vector code takes multiples of this many values: whole vectors of bytes, floats or doubles on every target.
constexpr std::size_t kStride = 64;

template <class T>
using Tag = hn::CappedTag<T, kStride / sizeof(T)>;

template <class Real>
struct Moments {
    Real min, max, smallest, sum, squares;
    std::size_t zeros;
    bool finite;
};

template <class Real>
HWY_INLINE std::uint32_t countBelow(std::uint32_t threshold, const Real* values, std::size_t count)
{
    std::uint32_t found = 0;
    const std::size_t half = count / 2;
    for (std::size_t i = 0; i < half; ++i)
        found += (magnitudeBits(values[i]) < threshold ? 1 : 0) + (magnitudeBits(values[half + i]) < threshold ? 1 : 0);
    return found;
}

/// Returns the moments of doubles, and writes each one's biased fp32 exponent. If `finite` is false, the rest is
/// invalid.
HWY_INLINE Moments<double> survey(const double* values, std::size_t count, std::uint8_t* exponents)
{
    const Tag<double> d;
    const auto zero = hn::Zero(d);
    const auto infinity = hn::Set(d, std::numeric_limits<double>::infinity());
    auto low = infinity;
    auto high = hn::Neg(infinity);
    auto least = infinity;
    auto sum = zero;
    auto squares = zero;
    auto poison = zero; // zero times a finite value is zero, and times any other is NaN
    std::size_t zeros = 0;
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto value = hn::LoadU(d, values + i);
        const auto isZero = hn::Eq(value, zero);
        low = hn::Min(low, value);
        high = hn::Max(high, value);
        least = hn::Min(least, hn::IfThenElse(isZero, infinity, hn::Abs(value)));
        sum = hn::Add(sum, value);
        squares = hn::MulAdd(value, value, squares);
        poison = hn::MulAdd(value, zero, poison);
        zeros += hn::CountTrue(d, isZero);
    }
    for (std::size_t i = 0; i < count; ++i)
        exponents[i] = static_cast<std::uint8_t>(magnitudeBits(values[i]) >> kFp32MantissaBits);
    return {hn::GetLane(hn::MinOfLanes(d, low)),     hn::GetLane(hn::MaxOfLanes(d, high)),
            hn::GetLane(hn::MinOfLanes(d, least)),   hn::GetLane(hn::SumOfLanes(d, sum)),
            hn::GetLane(hn::SumOfLanes(d, squares)), zeros,
            hn::AllTrue(d, hn::Eq(poison, zero))};
}

HWY_INLINE std::size_t countEqual(std::uint8_t wanted, const std::uint8_t* bytes, std::size_t count)
{
    const Tag<std::uint8_t> d;
    std::size_t found = 0;
    for (std::size_t i = 0; i < count; i += hn::Lanes(d))
        found += hn::CountTrue(d, hn::Eq(hn::Load(d, bytes + i), hn::Set(d, wanted)));
    return found;
}

/// Returns the moments of floats, and writes their exponents in no particular order. The exponents then reveal zeros
/// and infinities, at a quarter of the cost.
HWY_INLINE Moments<float> survey(const float* values, std::size_t count, std::uint8_t* exponents)
{
    const Tag<float> d;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const std::size_t lanes = hn::Lanes(d);
    const auto allOnes = hn::Set(bits, ~0U);
    // Without its sign and less one, so that zero comes last.
    const auto rank = [&](auto value) { return hn::Add(hn::BitCast(bits, hn::Abs(value)), allOnes); };
    const auto exponent = [&](auto value) { return hn::And(hn::BitCast(bits, value), hn::Set(bits, kInfinityBits)); };
    auto low = hn::Set(d, std::numeric_limits<float>::infinity());
    auto high = hn::Neg(low);
    auto least = hn::Set(bits, kInfinityBits - 1);
    auto sum = hn::Zero(d);
    auto squares = hn::Zero(d);
    // Four vectors are combined first, which shortens the chains of results that wait for each other.
    for (std::size_t i = 0; i < count; i += 4 * lanes) {
        const auto a = hn::LoadU(d, values + i);
        const auto b = hn::LoadU(d, values + i + lanes);
        const auto c = hn::LoadU(d, values + i + 2 * lanes);
        const auto e = hn::LoadU(d, values + i + 3 * lanes);
        low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, e)));
        high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, e)));
        least = hn::Min(least, hn::Min(hn::Min(rank(a), rank(b)), hn::Min(rank(c), rank(e))));
        sum = hn::Add(sum, hn::Add(hn::Add(a, b), hn::Add(c, e)));
        squares = hn::Add(squares, hn::MulAdd(a, a, hn::MulAdd(b, b, hn::MulAdd(c, c, hn::Mul(e, e)))));
        const auto packed = hn::Or(hn::Or(hn::ShiftRight<23>(exponent(a)), hn::ShiftRight<15>(exponent(b))),
                                   hn::Or(hn::ShiftRight<7>(exponent(c)), hn::ShiftLeft<1>(exponent(e))));
        hn::Store(packed, bits, reinterpret_cast<std::uint32_t*>(exponents + i));
    }
    const std::uint32_t smallest = hn::GetLane(hn::MinOfLanes(bits, least)) + 1;
    const float allSquares = hn::GetLane(hn::SumOfLanes(d, squares));
    return {hn::GetLane(hn::MinOfLanes(d, low)),
            hn::GetLane(hn::MaxOfLanes(d, high)),
            sameBits<float>(smallest),
            hn::GetLane(hn::SumOfLanes(d, sum)),
            allSquares,
            smallest >= kFp32NormalFrom ? countEqual(0, exponents, count) : countBelow(1, values, count),
            std::isfinite(allSquares) || countEqual(kExponentBins - 1, exponents, count) == 0};
}

/// Prefetches the memory after a block, one cache line at a time, from a loop that does not itself wait for memory.
struct Prefetcher {
    std::uintptr_t address;

    HWY_INLINE void step()
    {
        __builtin_prefetch(reinterpret_cast<const void*>(std::exchange(address, address + 64)), 0, 2);
    }
};

/// A block's values share a few exponents, and comparing 64 bytes at once with each beats incrementing bins.
HWY_INLINE void countExponents(const std::uint8_t* exponents, std::size_t count, std::uint32_t lowest,
                               std::uint32_t highest, std::size_t zeros, Statistics& statistics, Prefetcher next)
{
    const Tag<std::uint8_t> d;
    if (highest - lowest > hn::Lanes(d) || kBlock / hn::Lanes(d) > 255) {
        for (std::size_t i = 0; i < count; ++i)
            ++statistics.exponents[exponents[i]];
        statistics.exponents[0] -= zeros;
        return;
    }
    // Four at a time, since each tally waits for its last value. A match is -1, and no lane of a block has 256.
    for (std::uint32_t first = lowest; first <= highest; first += 4) {
        auto a = hn::Zero(d), b = a, c = a, e = a;
        const auto matches = [&](auto bytes, std::uint32_t exponent) {
            return hn::VecFromMask(d, hn::Eq(bytes, hn::Set(d, static_cast<std::uint8_t>(exponent))));
        };
#pragma GCC unroll 4
        for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
            const auto bytes = hn::Load(d, exponents + i);
            next.step();
            a = hn::Sub(a, matches(bytes, first));
            b = hn::Sub(b, matches(bytes, first + 1));
            c = hn::Sub(c, matches(bytes, first + 2));
            e = hn::Sub(e, matches(bytes, first + 3));
        }
        // Their sums share one reduction, in 16 bits each.
        const auto packed = hn::Or(hn::Or(hn::SumsOf8(a), hn::ShiftLeft<16>(hn::SumsOf8(b))),
                                   hn::Or(hn::ShiftLeft<32>(hn::SumsOf8(c)), hn::ShiftLeft<48>(hn::SumsOf8(e))));
        std::uint64_t sums = hn::GetLane(hn::SumOfLanes(hn::DFromV<decltype(packed)>(), packed));
        for (std::uint32_t exponent = first; exponent <= std::min(first + 3, highest); ++exponent, sums >>= 16U)
            statistics.exponents[exponent] += sums & 0xFFFFU;
    }
    statistics.exponents[0] -= lowest == 0 ? zeros : 0;
}

template <class Real>
HWY_INLINE void classify(const Real* values, std::size_t count, const Moments<Real>& moments,
                         const std::uint8_t* exponents, Statistics& statistics)
{
    const std::uint32_t least = magnitudeBits(moments.smallest);
    const std::uint32_t greatest = std::max(magnitudeBits(moments.min), magnitudeBits(moments.max));

    countExponents(exponents, count, least >> kFp32MantissaBits, greatest >> kFp32MantissaBits, moments.zeros,
                   statistics, {reinterpret_cast<std::uintptr_t>(values + count)});

    // The block's range tells whether any value can lie beyond a threshold, and mostly none does.
    const auto nonZeroBelow = [&](std::uint32_t threshold) {
        return least < threshold ? countBelow(threshold, values, count) - moments.zeros : 0;
    };
    const auto from = [&](std::uint32_t threshold) {
        return greatest < threshold ? 0 : count - countBelow(threshold, values, count);
    };
    statistics.fp16.add(RangeCounts<std::uint64_t>{.overflow = from(kFp16InfiniteFrom),
                                                   .belowNormal = nonZeroBelow(kFp16NormalFrom),
                                                   .flushed = nonZeroBelow(kFp16NonZeroFrom)});
    statistics.bf16.add(RangeCounts<std::uint64_t>{.overflow = from(kBf16InfiniteFrom),
                                                   .belowNormal = nonZeroBelow(kBf16NormalFrom),
                                                   .flushed = nonZeroBelow(kBf16NonZeroFrom)});
}

template <class Real>
HWY_INLINE void addFinite(const Real* values, std::size_t count, const Moments<Real>& moments,
                          const std::uint8_t* exponents, Statistics& statistics)
{
    statistics.count += count;
    statistics.zeros += moments.zeros;
    statistics.min = std::min<double>(statistics.min, moments.min);
    statistics.max = std::max<double>(statistics.max, moments.max);
    statistics.smallest = std::min<double>(statistics.smallest, moments.smallest);
    if (moments.zeros == count)
        return;

    const Real largest = std::max(-moments.min, moments.max);
    if (std::is_same_v<Real, double> || (largest > Real(0x1p-40) && largest < Real(0x1p50))) {
        statistics.sum += moments.sum;
        statistics.squares += moments.squares;
    } else { // the squares leave the range of a float, as those of an attention mask do
        double sum = 0;
        double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
        for (std::size_t i = 0; i < count; ++i) {
            sum += static_cast<double>(values[i]);
            squares += static_cast<double>(values[i]) * static_cast<double>(values[i]);
        }
        statistics.sum += sum;
        statistics.squares += squares;
    }
    classify(values, count, moments, exponents, statistics);
}

/// Counts the infinities and NaNs, packs the other values into `finite`, and returns how many those are.
template <class Real>
HWY_INLINE std::size_t dropNonFinite(const Real* values, std::size_t count, Real* finite, Statistics& statistics)
{
    const Tag<Real> d;
    std::size_t kept = 0;
    std::size_t nans = 0;
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto value = hn::LoadU(d, values + i);
        nans += hn::CountTrue(d, hn::IsNaN(value));
        kept += hn::CompressStore(value, hn::IsFinite(value), d, finite + kept);
    }
    statistics.count += count - kept;
    statistics.nans += nans;
    statistics.infinities += count - kept - nans;
    return kept;
}

/// Adds the cast errors of finite floats whose errors, and the squares of those, stay within the range of a float.
HWY_INLINE void addRounding(const float* values, std::size_t count, CastErrors& rounding)
{
    const Tag<float> d;
    const hn::RebindToUnsigned<decltype(d)> bits;
    const hn::Rebind<hwy::float16_t, decltype(d)> narrow;
    auto fp16 = hn::Zero(d);
    auto bf16 = hn::Zero(d);
    const auto inFp16 = [&](auto value) { return hn::Sub(hn::PromoteTo(d, hn::DemoteTo(narrow, value)), value); };
    // A tie is as far from either neighbour, so rounding it up gives the error of rounding it to even.
    const auto inBf16 = [&](auto value) {
        const auto raised = hn::Add(hn::BitCast(bits, value), hn::Set(bits, 0x8000U));
        return hn::Sub(hn::BitCast(d, hn::And(raised, hn::Set(bits, 0xFFFF0000U))), value);
    };
    const auto squares = [](auto a, auto b) { return hn::MulAdd(a, a, hn::Mul(b, b)); };
    for (std::size_t i = 0; i < count; i += 2 * hn::Lanes(d)) {
        const auto a = hn::LoadU(d, values + i);
        const auto b = hn::LoadU(d, values + i + hn::Lanes(d));
        fp16 = hn::Add(fp16, squares(inFp16(a), inFp16(b)));
        bf16 = hn::Add(bf16, squares(inBf16(a), inBf16(b)));
    }
    rounding.fp16 += hn::GetLane(hn::SumOfLanes(d, fp16));
    rounding.bf16 += hn::GetLane(hn::SumOfLanes(d, bf16));
}

template <class Real>
void scanBlock(const Real* values, std::size_t count, Statistics& statistics, CastErrors* rounding)
{
    constexpr DType kDType = std::is_same_v<Real, double> ? DType::Fp64 : DType::Fp32;
    const std::size_t whole = count - count % kStride;
    for (std::size_t i = whole; i < count; ++i) {
        statistics.add(values[i]);
        if (rounding)
            rounding->add(values[i], kDType);
    }
    if (whole == 0)
        return;

    alignas(kStride) std::uint32_t words[kBlock / 4];
    auto* exponents = reinterpret_cast<std::uint8_t*>(words);
    const Moments<Real> moments = survey(values, whole, exponents);
    if (!moments.finite) {
        Real finite[kBlock];
        scanBlock(finite, dropNonFinite(values, whole, finite, statistics), statistics, rounding);
        return;
    }
    addFinite(values, whole, moments, exponents, statistics);
    if (!rounding || moments.zeros == whole)
        return;
    if constexpr (kDType == DType::Fp32 && kHasFp16Instructions) {
        if (const float largest = std::max(-moments.min, moments.max); largest > 0x1p-30F && largest < 0x1p50F)
            return addRounding(values, whole, *rounding);
    }
    for (std::size_t i = 0; i < whole; ++i)
        rounding->add(values[i], kDType);
}

void scanSlice(DType dtype, const std::byte* data, std::size_t count, Statistics& statistics, CastErrors* rounding)
{
    const std::size_t width = byteWidth(dtype);
    const bool aligned = reinterpret_cast<std::uintptr_t>(data) % width == 0;
    for (std::size_t done = 0; done < count; done += kBlock) {
        const std::size_t length = std::min(kBlock, count - done);
        const std::byte* block = data + done * width;
        if (dtype == DType::Fp64) {
            alignas(kStride) double copy[kBlock];
            std::memcpy(copy, block, length * width);
            scanBlock(copy, length, statistics, rounding);
        } else if (dtype == DType::Fp32 && aligned) {
            scanBlock(reinterpret_cast<const float*>(block), length, statistics, rounding);
        } else {
            alignas(kStride) float widened[kBlock];
            widen(dtype, block, length, widened);
            scanBlock(widened, length, statistics, rounding);
        }
    }
}

const char* targetName()
{
    return hwy::TargetName(HWY_TARGET);
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(scanSlice);
HWY_EXPORT(targetName);

void CastErrors::add(double value, DType dtype)
{
    if (!std::isfinite(value))
        return;
    const auto square = [&](float cast) { return (cast - value) * (cast - value); };
    const float odd = narrowToOdd(value);
    fp16 += square(fromFp16(toFp16(odd)));
    bf16 += square(fromBf16(toBf16(odd)));
    if (dtype != DType::Fp64)
        return;
    const auto single = static_cast<float>(value);
    fp32 += square(single);
    fp32Counts.overflow += std::isinf(single) ? 1 : 0;
    fp32Counts.belowNormal += value != 0 && magnitudeBits(single) < kFp32NormalFrom ? 1 : 0;
    fp32Counts.flushed += value != 0 && single == 0 ? 1 : 0;
}

void CastErrors::merge(const CastErrors& other)
{
    fp16 += other.fp16;
    bf16 += other.bf16;
    fp32 += other.fp32;
    fp32Counts.add(other.fp32Counts);
}

Statistics scanValues(DType dtype, const void* data, std::size_t count, CastErrors* rounding)
{
    constexpr std::size_t kLeastPerThread = 16384; // below this, waking a thread costs more than it saves
    const auto* bytes = static_cast<const std::byte*>(data);
    constexpr std::size_t kUsualPart = 16 * kLeastPerThread; // with many parts, a slow thread holds up no other
    const auto threads = static_cast<std::size_t>(omp_get_max_threads());
    const std::size_t parts = std::max(std::min(threads, count / kLeastPerThread), count / kUsualPart);
    Statistics total;
    if (parts < 2) {
        HWY_DYNAMIC_DISPATCH(scanSlice)(dtype, bytes, count, total, rounding);
        return total;
    }

    // Partial results are merged in order, so that sums do not depend on which thread ends first.
    std::vector<std::pair<Statistics, CastErrors>> partial(parts);
    const std::size_t share = count / parts / 64 * 64;
#pragma omp parallel for schedule(dynamic)
    for (std::size_t part = 0; part < parts; ++part) {
        const std::size_t length = part + 1 < parts ? share : count - part * share;
        Statistics own;
        CastErrors ownRounding;
        const std::byte* start = bytes + part * share * byteWidth(dtype);
        HWY_DYNAMIC_DISPATCH(scanSlice)(dtype, start, length, own, rounding ? &ownRounding : nullptr);
        partial[part] = {own, ownRounding};
    }
    for (const auto& [own, ownRounding] : partial) {
        total.merge(own);
        if (rounding)
            rounding->merge(ownRounding);
    }
    return total;
}

std::string simdTargetName()
{
    const std::string name = HWY_DYNAMIC_DISPATCH(targetName)();
    return name.starts_with("AVX3") ? "AVX-512" : name;
}

} // namespace halfwise
#endif
