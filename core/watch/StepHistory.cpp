#include "core/watch/StepHistory.h"

#include <set>

namespace halfwise {
namespace {

/// Returns the range of `count` items that ends with the one for `step`, or else with the last.
template <class Items, class StepOf>
std::pair<std::size_t, std::size_t> keptRange(const Items& items, std::optional<std::size_t> step, std::size_t count,
                                              StepOf stepOf)
{
    const std::size_t end =
        step ? static_cast<std::size_t>(std::ranges::upper_bound(items, *step, {}, stepOf) - items.begin())
             : items.size();
    return {end - std::min(end, count), std::min(end + 2, items.size())}; // the loss may show a cause a step later
}

/// Returns the indices of the steps that a stretch is known by: its extremes, its first inf or NaN, and its first skip.
std::set<std::size_t> extremesOf(std::span<const StepSummary> steps)
{
    const auto largest = [&](auto value) {
        const auto finiteFirst = [&](const StepSummary& step) {
            return std::isfinite(value(step)) ? value(step) : -HUGE_VAL;
        };
        return static_cast<std::size_t>(std::ranges::max_element(steps, {}, finiteFirst) - steps.begin());
    };
    std::set<std::size_t> kept{largest([](const StepSummary& step) { return step.loss; }),
                               largest([](const StepSummary& step) { return -step.loss; }),
                               largest([](const StepSummary& step) { return step.gradientNorm; })};
    for (const auto found :
         {std::ranges::find_if(steps, [](const StepSummary& step) { return !std::isfinite(step.loss); }),
          std::ranges::find(steps, true, &StepSummary::skipped)}) {
        if (found != steps.end())
            kept.insert(static_cast<std::size_t>(found - steps.begin()));
    }
    return kept;
}

std::size_t firstStepOf(const std::shared_ptr<const DetailRow>& row)
{
    return row->first;
}

} // namespace

void StepHistory::put(const StepSummary& summary)
{
    const auto place = std::ranges::lower_bound(m_summaries, summary.step, {}, &StepSummary::step);
    if (place != m_summaries.end() && place->step == summary.step)
        *place = summary;
    else
        m_summaries.insert(place, summary);
    if (m_summaries.size() > kMostSummaries)
        thinSummaries();
}

void StepHistory::thinSummaries()
{
    for (;; m_summaryWidth *= 2) {
        const auto [from, to] = keptRange(m_summaries, m_kept, kMostSummaries / 4, &StepSummary::step);
        std::vector<StepSummary> thinned;
        for (std::size_t start = 0, end = 0; start < m_summaries.size(); start = end) {
            const auto isAlone = [&, from = from, to = to](std::size_t index) {
                return index == 0 || index + 1 == m_summaries.size() || (index >= from && index < to);
            };
            const std::size_t stretch = m_summaries[start].step / m_summaryWidth;
            for (end = start + 1;
                 !isAlone(start) && !isAlone(end) && m_summaries[end].step / m_summaryWidth == stretch;)
                ++end;
            for (const std::size_t index : extremesOf(std::span(m_summaries).subspan(start, end - start)))
                thinned.push_back(m_summaries[start + index]);
        }
        m_summaries = std::move(thinned);
        if (m_summaries.size() <= kMostSummaries * 3 / 4)
            return;
    }
}

void StepHistory::add(std::size_t step, StepDetail detail)
{
    const std::size_t limit =
        std::clamp(kMostCells / std::max<std::size_t>(detail.forward.size(), 1), kFewestRows, kMostRows);
    const auto after = std::ranges::upper_bound(m_rows, step, {}, firstStepOf);
    if (after != m_rows.begin() && (*std::prev(after))->last >= step) {
        std::shared_ptr<const DetailRow>& row = *std::prev(after);
        detail.merge(row->detail);
        row = std::make_shared<DetailRow>(DetailRow{row->first, row->last, std::move(detail)});
    } else {
        m_rows.insert(after, std::make_shared<DetailRow>(DetailRow{step, step, std::move(detail)}));
    }
    if (m_rows.size() > limit)
        thinRows(limit);
}

void StepHistory::thinRows(std::size_t limit)
{
    for (;; m_rowWidth *= 2) {
        const auto [from, to] = keptRange(m_rows, m_kept, limit / 4, firstStepOf);
        Rows thinned;
        std::shared_ptr<DetailRow> open; // the last of `thinned`, once it is a copy of its own
        for (std::size_t index = 0; index < m_rows.size(); ++index) {
            const std::shared_ptr<const DetailRow> row = std::move(m_rows[index]);
            if (index == 0 || (index >= from && index <= to) ||
                row->first / m_rowWidth != thinned.back()->first / m_rowWidth) {
                thinned.push_back(row);
                open.reset();
                continue;
            }
            if (!open)
                thinned.back() = open = std::make_shared<DetailRow>(*thinned.back());
            open->last = row->last;
            open->detail.merge(row->detail);
        }
        m_rows = std::move(thinned);
        if (m_rows.size() <= limit * 7 / 8)
            return;
    }
}

} // namespace halfwise
