#include "core/diff/ValueChanges.h"

#include "core/checkpoint/encoded/Numbers.h"
#include "core/numeric/Compare.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr std::size_t kWidenedRun = 4096;

/// The fast path. It returns nothing if it meets an inf, a NaN, or a value that `compareValues` takes for a mask.
std::optional<ValueChanges> changesIfOrdinary(const float* originals, const float* values, std::size_t count)
{
    std::int32_t largest = 0; // the bits of magnitudes sort as those do, with inf and NaN last
    std::uint32_t changed = 0;
#pragma omp simd reduction(+ : changed) reduction(max : largest)
    for (std::size_t i = 0; i < count; ++i) {
        const auto size = static_cast<std::int32_t>(magnitudeBits(values[i] - originals[i]));
        changed += size != 0 ? 1 : 0;
        largest = size > largest ? size : largest;
    }
    const Deviation deviation = compareValues(DType::Fp32, values, DType::Fp32, originals, count);
    if (!std::isfinite(sameBits<float>(largest)) || deviation.peak >= -kMaskedBelow)
        return std::nullopt;
    return ValueChanges{count, changed, 0, sameBits<float>(largest), deviation.squares, deviation.referenceSquares};
}

ValueChanges changesOneByOne(const long double* originals, const long double* values, std::size_t count)
{
    ValueChanges changes{count};
    for (std::size_t i = 0; i < count; ++i) {
        const long double original = originals[i];
        const long double value = values[i];
        const bool isSame = original == value || (std::isnan(original) && std::isnan(value));
        changes.changed += isSame ? 0 : 1;
        if (std::isfinite(original) && std::isfinite(value)) {
            changes.largest = std::max(changes.largest, static_cast<double>(std::fabs(value - original)));
            changes.squares += (value - original) * (value - original);
            changes.originalSquares += original * original;
        } else if (!isSame) {
            ++changes.nonFinite;
        }
    }
    return changes;
}

/// A run of values in the type in which they are compared.
template <class Real>
struct WidenedRun {
    WidenedRun(DType dtype, const std::byte* values, std::size_t count) { widenValues(dtype, values, count, numbers); }

    Real numbers[kWidenedRun];
};

ValueChanges changesInRun(DType originalDType, const std::byte* originals, DType dtype, const std::byte* values,
                          std::size_t count)
{
    const auto fitsFloat = [](DType stored) { return bitWidth(stored) <= 16 || stored == DType::Fp32; };
    if (fitsFloat(originalDType) && fitsFloat(dtype)) {
        if (const auto changes = changesIfOrdinary(WidenedRun<float>(originalDType, originals, count).numbers,
                                                   WidenedRun<float>(dtype, values, count).numbers, count))
            return *changes;
    }
    // A double would round a large integer, or overflow as the square of another.
    return changesOneByOne(WidenedRun<long double>(originalDType, originals, count).numbers,
                           WidenedRun<long double>(dtype, values, count).numbers, count);
}

} // namespace

double ValueChanges::error() const
{
    if (nonFinite > 0 || (squares > 0 && originalSquares == 0))
        return HUGE_VAL;
    return squares > 0 ? static_cast<double>(std::sqrt(squares / originalSquares)) : 0;
}

double ValueChanges::changedShare() const
{
    return count > 0 ? static_cast<double>(changed) / static_cast<double>(count) : 0;
}

void ValueChanges::merge(const ValueChanges& other)
{
    if (other.count == 0)
        return;
    if (count == 0 || (areIntegers && !other.areIntegers))
        *this = {.count = count, .changed = changed, .nonFinite = nonFinite, .areIntegers = other.areIntegers};
    count += other.count;
    changed += other.changed;
    nonFinite += other.nonFinite;
    if (areIntegers != other.areIntegers)
        return;
    largest = std::max(largest, other.largest);
    squares += other.squares;
    originalSquares += other.originalSquares;
}

ValueChanges changesBetween(DType originalDType, const std::byte* originals, DType dtype, const std::byte* values,
                            std::size_t count)
{
    std::vector<ValueChanges> parts((count + kWidenedRun - 1) / kWidenedRun);
#pragma omp parallel for schedule(static) if (parts.size() >= 16)
    for (std::size_t part = 0; part < parts.size(); ++part) {
        const std::size_t done = part * kWidenedRun;
        parts[part] = changesInRun(originalDType, originals + done * byteWidth(originalDType), dtype,
                                   values + done * byteWidth(dtype), std::min(kWidenedRun, count - done));
    }
    ValueChanges total;
    for (const ValueChanges& part : parts)
        total.merge(part);
    total.areIntegers = familyOf(originalDType) == DTypeFamily::Integer || originalDType == DType::Bool;
    return total;
}

} // namespace halfwise
