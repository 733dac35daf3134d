#pragma once

#include "core/numeric/Statistics.h"

#include <span>
#include <vector>

namespace halfwise {

/// A histogram of magnitudes by binary exponent, without empty bins at either end. Bin i counts the magnitudes from
/// 2^(first + i) up to twice that. The bins span fp32's normal range, and the outermost also take what lies beyond.
struct ExponentHistogram {
    static constexpr int kBias = 127;

    std::vector<std::uint64_t> counts;
    int first = 0;

    /// Makes the histogram from `Statistics::exponents`, whose bins are indexed by biased fp32 exponent.
    static ExponentHistogram of(std::span<const std::uint64_t, kExponentBins> bins);

    /// Returns one more than the binary exponent of the histogram's last bin.
    int end() const { return first + static_cast<int>(counts.size()); }
    std::uint64_t at(int exponent) const
    {
        return exponent >= first && exponent < end() ? counts[static_cast<std::size_t>(exponent - first)] : 0;
    }
    std::uint64_t total() const;
    /// Returns the number of values in the histogram's bins that lie wholly below `magnitude`.
    std::uint64_t below(double magnitude) const;
    /// Estimates the share of the sum of squares that the `count` smallest values hold, from the middles of their bins.
    double squaresOfSmallest(std::uint64_t count) const;
    void merge(const ExponentHistogram& other);

    bool operator==(const ExponentHistogram&) const = default;
};

} // namespace halfwise
