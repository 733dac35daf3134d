#pragma once

#include "core/numeric/Statistics.h"

#include <span>
#include <vector>

namespace halfwise {

/// The histogram of `Statistics` without its empty ends. Bin i counts the magnitudes from 2^(first + i) up to twice
/// that. The bins end where fp32's normal numbers do, and the outermost also take what lies beyond.
struct ExponentHistogram {
    static constexpr int kBias = 127;

    std::vector<std::uint64_t> counts;
    int first = 0;

    /// `bins` is by biased exponent.
    static ExponentHistogram of(std::span<const std::uint64_t, kExponentBins> bins);

    /// One past the last bin's exponent.
    int end() const { return first + static_cast<int>(counts.size()); }
    std::uint64_t at(int exponent) const
    {
        return exponent >= first && exponent < end() ? counts[static_cast<std::size_t>(exponent - first)] : 0;
    }
    std::uint64_t total() const;
    /// The values in the bins that lie wholly below `magnitude`.
    std::uint64_t below(double magnitude) const;
    /// The share of the sum of squares that the `count` smallest values hold, each taken as the middle of its bin.
    double squaresOfSmallest(std::uint64_t count) const;
    void merge(const ExponentHistogram& other);

    bool operator==(const ExponentHistogram&) const = default;
};

} // namespace halfwise
