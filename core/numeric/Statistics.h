#pragma once

// The statistics of a tensor. This file is header-only, so that gpu/ builds with nothing but the CUDA Toolkit.

#include "core/numeric/FloatBits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

namespace halfwise {

/// The counts, range, sums and histogram of some floating-point values. Ranges and sums cover only the finite values.
struct Statistics {
    static constexpr double kInfinity = std::numeric_limits<double>::infinity();

    std::uint64_t count = 0;
    std::uint64_t zeros = 0;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    double min = kInfinity;
    double max = -kInfinity;
    double smallest = kInfinity; ///< The smallest nonzero magnitude among the values.
    double sum = 0;
    double squares = 0;
    RangeCounts<std::uint64_t> fp16;
    RangeCounts<std::uint64_t> bf16;
    /// The counts of finite, nonzero values by biased fp32 exponent. Doubles beyond fp32's range go to the end bins.
    std::array<std::uint64_t, kExponentBins> exponents{};

    std::uint64_t finite() const { return count - infinities - nans; }
    bool allFinite() const { return infinities + nans == 0; }
    double absMax() const { return finite() > 0 ? std::max(std::abs(min), std::abs(max)) : 0; }
    double rms() const { return finite() > 0 ? std::sqrt(squares / static_cast<double>(finite())) : 0; }

    /// Adds one value to the statistics. This function defines what the SIMD code and the CUDA kernel must compute.
    void add(double value)
    {
        ++count;
        if (!std::isfinite(value)) {
            ++(std::isnan(value) ? nans : infinities);
            return;
        }
        min = std::min(min, value);
        max = std::max(max, value);
        sum += value;
        squares += value * value;
        if (value == 0) {
            ++zeros;
            return;
        }
        smallest = std::min(smallest, std::abs(value));
        const std::uint32_t magnitude = magnitudeBits(value);
        ++exponents[magnitude >> kFp32MantissaBits];
        countForFp16(magnitude, fp16);
        countForBf16(magnitude, bf16);
    }

    void merge(const Statistics& other)
    {
        count += other.count;
        zeros += other.zeros;
        infinities += other.infinities;
        nans += other.nans;
        min = std::min(min, other.min);
        max = std::max(max, other.max);
        smallest = std::min(smallest, other.smallest);
        sum += other.sum;
        squares += other.squares;
        fp16.add(other.fp16);
        bf16.add(other.bf16);
        for (std::size_t bin = 0; bin < exponents.size(); ++bin)
            exponents[bin] += other.exponents[bin];
    }

    /// Returns whether two scans found equal counts and ranges, and sums that differ only by the order of addition.
    bool agreesWith(const Statistics& other) const
    {
        const auto same = [](const auto& a, const auto& b) {
            return a.overflow == b.overflow && a.belowNormal == b.belowNormal && a.flushed == b.flushed;
        };
        const auto close = [](double a, double b, double scale) {
            return !std::isfinite(scale) || std::abs(a - b) <= 1e-5 * scale;
        };
        const double sumScale = std::max(std::sqrt(squares * static_cast<double>(count)), absMax());
        return count == other.count && zeros == other.zeros && infinities == other.infinities && nans == other.nans &&
               min == other.min && max == other.max && smallest == other.smallest && same(fp16, other.fp16) &&
               same(bf16, other.bf16) && exponents == other.exponents && close(sum, other.sum, sumScale) &&
               close(squares, other.squares, squares);
    }
};

} // namespace halfwise
