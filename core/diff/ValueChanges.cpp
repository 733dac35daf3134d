#include "core/diff/ValueChanges.h"

#include "core/checkpoint/encoded/Numbers.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr std::size_t kWidenedRun = 1024;

/// The fast path, for values of up to 32 bits. It returns nothing if it meets an inf or a NaN.
std::optional<ValueChanges> changesIfFinite(const double* originals, const double* values, std::size_t count)
{
    double squares = 0;
    double originalSquares = 0;
    double largest = 0;
    double changed = 0; // a count in the type of the rest, which keeps the loop in one kind of vector
#pragma omp simd simdlen(4) reduction(+ : squares, originalSquares, changed) reduction(max : largest)
    for (std::size_t i = 0; i < count; ++i) {
        const double difference = std::fabs(values[i] - originals[i]);
        squares += difference * difference;
        originalSquares += originals[i] * originals[i];
        changed += difference == 0 ? 0. : 1.;
        largest = difference > largest ? difference : largest;
    }
    if (!std::isfinite(squares + originalSquares))
        return std::nullopt;
    return ValueChanges{count, static_cast<std::uint64_t>(changed), 0, largest, squares, originalSquares};
}

template <class Real>
ValueChanges changesOneByOne(const Real* originals, const Real* values, std::size_t count)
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

/// `Real` is long double where a double would round an integer, or overflow as a square.
template <class Real>
ValueChanges changesAs(DType originalDType, const std::byte* originals, DType dtype, const std::byte* values,
                       std::size_t count)
{
    ValueChanges changes;
    std::array<Real, kWidenedRun> before; // NOLINT: both are written before they are read
    std::array<Real, kWidenedRun> after;  // NOLINT
    for (std::size_t done = 0; done < count; done += kWidenedRun) {
        const std::size_t length = std::min(kWidenedRun, count - done);
        widenValues(originalDType, originals + done * byteWidth(originalDType), length, before.data());
        widenValues(dtype, values + done * byteWidth(dtype), length, after.data());
        std::optional<ValueChanges> run;
        if constexpr (std::is_same_v<Real, double>)
            run = changesIfFinite(before.data(), after.data(), length);
        changes.merge(run ? *run : changesOneByOne(before.data(), after.data(), length));
    }
    return changes;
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
    count += other.count;
    changed += other.changed;
    nonFinite += other.nonFinite;
    largest = std::max(largest, other.largest);
    squares += other.squares;
    originalSquares += other.originalSquares;
}

ValueChanges changesBetween(DType originalDType, const std::byte* originals, DType dtype, const std::byte* values,
                            std::size_t count)
{
    constexpr std::size_t kPart = 32 * kWidenedRun; // fixed, so that the sums do not depend on the number of threads
    const auto compare =
        bitWidth(originalDType) > 32 || bitWidth(dtype) > 32 ? changesAs<long double> : changesAs<double>;
    std::vector<ValueChanges> parts((count + kPart - 1) / kPart);
#pragma omp parallel for schedule(static) if (parts.size() > 2)
    for (std::size_t part = 0; part < parts.size(); ++part) {
        const std::size_t done = part * kPart;
        parts[part] = compare(originalDType, originals + done * byteWidth(originalDType), dtype,
                              values + done * byteWidth(dtype), std::min(kPart, count - done));
    }
    ValueChanges total;
    for (const ValueChanges& part : parts)
        total.merge(part);
    return total;
}

} // namespace halfwise
