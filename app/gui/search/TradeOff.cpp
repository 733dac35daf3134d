#include "app/gui/search/TradeOff.h"

#include "core/base/Text.h"
#include "core/plan/Runtimes.h"
#include "core/report/RunReport.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

std::optional<MetricResult> firstMetricOf(const Candidate& candidate)
{
    const std::vector<MetricResult> metrics =
        candidate.evaluation ? candidate.evaluation->metrics() : std::vector<MetricResult>();
    return metrics.empty() ? std::nullopt : std::optional(metrics[0]);
}

bool hasDivergence(const SearchReport& report)
{
    return report.options.goal.budget && std::ranges::any_of(report.tried, [](const Candidate& candidate) {
               return OutputMetrics::over(candidate.batches).divergence.has_value();
           });
}

} // namespace

TradeOff TradeOff::of(const SearchReport& report)
{
    const bool isBudget = report.options.goal.budget.has_value();
    TradeOff result{hasDivergence(report) ? "KL" : "Error"};
    const std::optional<MetricResult> metric =
        isBudget && !report.tried.empty() ? firstMetricOf(report.tried[0]) : std::nullopt;
    if (metric)
        result = {printable(metric->name()), false};
    for (const Candidate& candidate : report.tried) {
        if (const std::optional<MetricResult> own = firstMetricOf(candidate); metric)
            result.values.push_back(own ? std::optional(own->plan) : std::nullopt);
        else
            result.values.push_back(isBudget && !candidate.batches.empty() ? candidate.harm() : candidate.errorIfRun());
    }
    for (const Candidate& candidate : report.frontier)
        result.values.push_back(metric ? std::nullopt : candidate.estimate);
    return result;
}

std::vector<std::string> linesAbout(const SearchReport& report, const Candidate& candidate)
{
    if (!candidate.batches.empty())
        return report.evidence(candidate);
    std::vector<std::string> lines{"The search has not run this plan."};
    if (candidate.estimate)
        lines[0] += fmt::format(
            " Its {} is estimated at {}, with rounding to nearest.", hasDivergence(report) ? "KL divergence" : "error",
            hasDivergence(report) ? formatNumber(*candidate.estimate, 2) : errorText(*candidate.estimate));
    if (!candidate.formats.empty())
        lines.push_back(describeRuntimes(candidate.runtimes));
    return lines;
}

} // namespace halfwise
