#include "core/watch/PeakGrowth.h"

#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Growth counts once a peak is within this factor of its limit, or has come half the way there by factors. Many peaks
/// grow early in training, and level off far from any limit.
constexpr double kNearHeadroom = 32;
constexpr std::size_t kFewestPoints = 10;
constexpr double kLeastGrowth = 1.5;
/// The least share of the variance that a straight line or an exponential must explain.
constexpr double kLeastFit = 0.9;
/// A forecast reaches at most this many times as far ahead as the stretch that it rests on.
constexpr double kFarthestReach = 100;

struct Point {
    double step;
    double share; ///< The peak's share of the limit.
};

struct Trend {
    double fit = 0;
    double limitStep = 0;
};

/// Fits a line to the shares, or to their logarithms, by least squares.
Trend trendOf(std::span<const Point> points, bool isExponential)
{
    const auto valueOf = [&](double share) { return isExponential ? std::log(share) : share; };
    const auto count = static_cast<double>(points.size());
    double meanStep = 0;
    double meanValue = 0;
    for (const Point& point : points) {
        meanStep += point.step / count;
        meanValue += valueOf(point.share) / count;
    }
    double steps = 0;
    double values = 0;
    double both = 0;
    for (const Point& point : points) {
        const double step = point.step - meanStep;
        const double value = valueOf(point.share) - meanValue;
        steps += step * step;
        values += value * value;
        both += step * value;
    }
    return both > 0 ? Trend{both * both / steps / values, meanStep + (valueOf(1) - meanValue) * steps / both} : Trend();
}

} // namespace

void PeakGrowth::update(const StepHistory& history, std::size_t module, std::size_t step, double headroom, DType dtype)
{
    m_ranges.resize(std::max(m_ranges.size(), module + 1));
    Range& range = m_ranges[module];
    range.largest = std::max(range.largest, headroom);
    if (headroom > 4 * range.examined) // a spike has passed
        range.examined = headroom;
    const auto isNear = [&](double from) { return headroom <= kNearHeadroom || from / headroom >= headroom; };
    if (headroom < 1 || headroom > 0.95 * range.examined || !isNear(range.largest))
        return;
    range.examined = headroom;

    std::vector<Point> points;
    for (const auto& row : history.rows()) {
        if (const double each =
                module < row->detail.forward.size() ? row->detail.forward[module].headroom.value_or(0) : 0;
            each > 0)
            points.push_back({static_cast<double>(row->last), 1 / each});
    }
    Trend best{kLeastFit};
    std::optional<Point> start;
    for (std::size_t count = kFewestPoints; points.size() >= kFewestPoints && count < 2 * points.size(); count *= 2) {
        const auto recent = std::span(points).last(std::min(count, points.size()));
        const Point first = recent.front();
        const Point last = recent.back();
        for (const bool isExponential : {false, true}) {
            const Trend trend = trendOf(recent, isExponential);
            if (trend.fit >= best.fit && last.share >= kLeastGrowth * first.share && isNear(1 / first.share) &&
                trend.limitStep <= last.step + kFarthestReach * (last.step - first.step)) {
                best = trend;
                start = first;
            }
        }
    }
    if (!start)
        return;
    const auto known = m_forecasts.find(module);
    m_forecasts[module] = {known != m_forecasts.end() && known->second.holdsAt(step) ? known->second.firstStep : step,
                           static_cast<std::size_t>(start->step),
                           step,
                           1 / start->share,
                           headroom,
                           static_cast<std::size_t>(std::max(std::ceil(best.limitStep), static_cast<double>(step + 1))),
                           dtype};
}

bool PeakGrowth::Forecast::holdsAt(std::size_t now) const
{
    // The peak would have been examined again by now, had it gone on growing.
    return now <= step + std::max(step - from, (limitStep - step) / 2);
}

std::optional<Finding> PeakGrowth::finding(const ModuleTree& tree, std::size_t step) const
{
    std::vector<std::pair<std::size_t, Forecast>> holding(m_forecasts.begin(), m_forecasts.end());
    std::erase_if(holding, [&](const auto& entry) { return !entry.second.holdsAt(step); });
    if (holding.empty())
        return std::nullopt;
    std::ranges::stable_sort(
        holding, {}, [](const auto& entry) { return std::pair(entry.second.limitStep, entry.second.headroom); });

    const Forecast& first = holding[0].second;
    const double limit = limitsOf(first.dtype).largest;
    Finding finding{FindingKind::OverflowAhead, Severity::Warning, tree.modules()[holding[0].first].path, "peak", 1};
    finding.moment = {first.firstStep, Phase::Forward};
    finding.limitStep = first.limitStep;
    finding.message =
        fmt::format("Its peak has grown from {} at step {} to {} at step {}. At that rate it reaches {}, where {} "
                    "ends, at step {}.",
                    formatNumber(limit / first.fromHeadroom), first.from, formatNumber(limit / first.headroom),
                    first.step, formatNumber(limit), dtypeName(first.dtype), first.limitStep);
    for (const auto& [module, forecast] : holding)
        finding.addModule(tree.modules()[module].path);
    if (!finding.alsoIn.empty())
        finding.message +=
            fmt::format(" {} growing too.", formatCount(finding.alsoIn.size(), "other module is", "other modules are"));
    return finding;
}

} // namespace halfwise
