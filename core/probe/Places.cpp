#include "core/probe/Places.h"

namespace halfwise::probe {

void NodePlaces::add(std::uint64_t thread, std::uint64_t first, std::uint64_t end, std::size_t step, const Place& place)
{
    constexpr std::size_t kMostRanges = 1U << 19U; // for a program that never ends a step
    std::deque<Range>& ranges = m_threads[thread];
    if (ranges.size() == kMostRanges)
        ranges.pop_front();
    ranges.push_back({first, end, step, place});
}

std::optional<Place> NodePlaces::find(std::uint64_t thread, std::uint64_t node) const
{
    const auto found = m_threads.find(thread);
    if (found == m_threads.end())
        return std::nullopt;
    const auto after = std::ranges::upper_bound(found->second, node, {}, &Range::end);
    return after != found->second.end() && after->first <= node ? std::optional(after->place) : std::nullopt;
}

void NodePlaces::forgetOld(std::size_t step)
{
    constexpr std::size_t kStepsKept = 8; // a generator's graph outlives the steps of its discriminator
    for (auto& [thread, ranges] : m_threads) {
        while (!ranges.empty() && ranges.front().step + kStepsKept < step)
            ranges.pop_front();
    }
    std::erase_if(m_threads, [](const auto& entry) { return entry.second.empty(); });
}

} // namespace halfwise::probe
