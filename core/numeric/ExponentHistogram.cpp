#include "core/numeric/ExponentHistogram.h"

#include <numeric>

namespace halfwise {

ExponentHistogram ExponentHistogram::of(std::span<const std::uint64_t, kExponentBins> bins)
{
    const auto isUsed = [](std::uint64_t count) { return count > 0; };
    const auto lowest = std::find_if(bins.begin(), bins.end(), isUsed);
    if (lowest == bins.end())
        return {};
    return {{lowest, std::find_if(bins.rbegin(), bins.rend(), isUsed).base()},
            static_cast<int>(lowest - bins.begin()) - kBias};
}

std::uint64_t ExponentHistogram::total() const
{
    return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

std::uint64_t ExponentHistogram::below(double magnitude) const
{
    std::uint64_t found = 0;
    for (int exponent = first; exponent < end() && std::ldexp(2, exponent) <= magnitude; ++exponent)
        found += at(exponent);
    return found;
}

double ExponentHistogram::squaresOfSmallest(std::uint64_t count) const
{
    double part = 0;
    double whole = 0;
    for (int exponent = first; exponent < end(); ++exponent) {
        const std::uint64_t taken = std::min(count, at(exponent));
        part += std::ldexp(static_cast<double>(taken), 2 * exponent);
        whole += std::ldexp(static_cast<double>(at(exponent)), 2 * exponent);
        count -= taken;
    }
    return part > 0 ? part / whole : 0;
}

void ExponentHistogram::merge(const ExponentHistogram& other)
{
    if (other.counts.empty())
        return;
    const int lowest = counts.empty() ? other.first : std::min(first, other.first);
    if (!counts.empty())
        counts.insert(counts.begin(), static_cast<std::size_t>(first - lowest), 0);
    first = lowest;
    const auto shift = static_cast<std::size_t>(other.first - lowest);
    counts.resize(std::max(counts.size(), shift + other.counts.size()));
    for (std::size_t bin = 0; bin < other.counts.size(); ++bin)
        counts[shift + bin] += other.counts[bin];
}

} // namespace halfwise
