#include "app/jobs/CompareJob.h"

#include "app/jobs/RunJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/Totals.h"

namespace halfwise {

PlanFigures PlanFigures::of(const NamedPlan& named, const ModuleTree& tree)
{
    return {
        .name = named.name, .bytes = sumOfAll(tree, resolve(named.plan, tree)).allBytes(), .provenance = {named.plan}};
}

void PlanFigures::take(const RunReport& report)
{
    run = {
        report.resultError(), report.loss(), 0, 0, fmt::format("{} Ran {}.", report.verdict(), report.runDescription()),
        report.error()};
    for (const Finding& finding : report.findings) {
        run->errors += finding.severity == Severity::Error;
        run->warnings += finding.severity == Severity::Warning;
    }
}

void PlanFigures::take(const BenchmarkReport& report)
{
    for (const BenchmarkComparison& comparison : report.comparisons) {
        if (!comparison.trains)
            benchmark = comparison.plan;
    }
    isTimedOnCpu = report.isOnCpu();
}

std::string PlanFigures::text(Column column) const
{
    if (column == Name || column == Size)
        return column == Name ? name : formatBytes(bytes);
    if (column == Time || column == Memory) {
        if (!benchmark || !benchmark->isMeasured())
            return benchmark ? "failed" : "";
        return column == Time ? formatSeconds(benchmark->seconds) : formatBytes(benchmark->peakBytes);
    }
    if (!run)
        return {};
    if (column == Error)
        return run->error ? errorText(*run->error) : "";
    if (column == Loss)
        return run->loss ? formatNumber(*run->loss, 5) : "";
    std::vector<std::string> kinds;
    if (run->errors > 0)
        kinds.push_back(formatCount(run->errors, "error", "errors"));
    if (run->warnings > 0)
        kinds.push_back(formatCount(run->warnings, "warning", "warnings"));
    return kinds.empty() ? "none" : listing(kinds, 2);
}

std::optional<MetricResult> PlanFigures::metric(const std::string& metricName) const
{
    if (!evaluation || !evaluation->isComplete()) // the samples before a failure would flatter the plan
        return std::nullopt;
    for (const MetricResult& result : evaluation->metrics()) {
        if (result.name() == metricName)
            return result;
    }
    return std::nullopt;
}

std::vector<std::string> PlanFigures::metricNames(const std::vector<PlanFigures>& plans)
{
    std::vector<std::string> names;
    for (const PlanFigures& plan : plans) {
        for (const MetricResult& result : plan.evaluation ? plan.evaluation->metrics() : std::vector<MetricResult>()) {
            if (std::ranges::count(names, result.name()) == 0)
                names.push_back(result.name());
        }
    }
    return names;
}

OrderedJson PlanFigures::toJson() const
{
    const bool isTimed = benchmark && benchmark->isMeasured();
    return {{"name", name},
            {"bytes", bytes},
            {"error", run ? run->errorWithLoss : std::nullopt},
            {"result_error", run ? run->error : std::nullopt},
            {"loss", run ? run->loss : std::nullopt},
            {"errors", run ? OrderedJson(run->errors) : OrderedJson()},
            {"warnings", run ? OrderedJson(run->warnings) : OrderedJson()},
            {"seconds", isTimed ? OrderedJson(benchmark->seconds) : OrderedJson()},
            {"peak_bytes", isTimed ? OrderedJson(benchmark->peakBytes) : OrderedJson()},
            {"estimated", isTimed ? OrderedJson(isTimedOnCpu) : OrderedJson()},
            {"metrics", evaluation && evaluation->isComplete() ? evaluation->metricsJson() : OrderedJson()}};
}

std::string PlanFigures::heading(Column column, const std::vector<PlanFigures>& plans)
{
    const bool onCpu =
        std::any_of(plans.begin(), plans.end(), [](const PlanFigures& plan) { return plan.isTimedOnCpu; });
    const std::array<const char*, ColumnCount> headings{"Plan",
                                                        "Size",
                                                        "Error",
                                                        "Loss",
                                                        "Findings",
                                                        onCpu ? "Time on a CPU" : "Time",
                                                        onCpu ? "Memory, estimated" : "Peak memory"};
    return headings.at(column);
}

std::vector<std::vector<std::string>> PlanFigures::table(const std::vector<PlanFigures>& plans)
{
    std::vector<std::vector<std::string>> rows(plans.size() + 1);
    for (int index = 0; index < ColumnCount; ++index) {
        const auto column = static_cast<Column>(index);
        if (std::all_of(plans.begin(), plans.end(), [&](const PlanFigures& plan) { return plan.text(column).empty(); }))
            continue;
        rows[0].push_back(heading(column, plans));
        for (std::size_t plan = 0; plan < plans.size(); ++plan)
            rows[plan + 1].push_back(plans[plan].text(column));
    }
    for (const std::string& name : metricNames(plans)) {
        rows[0].push_back(name);
        for (std::size_t plan = 0; plan < plans.size(); ++plan) {
            const std::optional<MetricResult> result = plans[plan].metric(name);
            rows[plan + 1].push_back(result ? result->format(result->plan) : "");
        }
    }
    return rows;
}

std::vector<PlanFigures> compareJob(Engines& engines, const JobInput& input, CompareRequest request,
                                    const Progress& progress, const std::function<void(const PlanFigures&)>& onFigures)
{
    for (PlanFigures& row : request.plans) {
        JobInput withPlan{input.model, input.tree, row.provenance.plan};
        const Progress named = progress.prefixed(row.name);
        const auto take = [&](const auto& result) {
            row.take(result.report);
            row.provenance = {withPlan.plan, request.settings, result.provenance.device};
            if (onFigures)
                onFigures(row);
        };
        if (!row.run) {
            const RunResult run = runJob(engines, withPlan, {.settings = request.settings, .fixes = false}, named);
            withPlan.repairs = run.report.repairs;
            take(run);
        }
        if (request.benchmarks && !row.benchmark && !withPlan.plan.hasFormats())
            take(benchmarkJob(engines, withPlan, {request.settings}, named));
        if (request.measure && (!row.evaluation || row.evaluation->measure() != *request.measure)) {
            const EvaluateResult result = evaluateJob(engines, withPlan, {request.settings, *request.measure}, named);
            if (result.interruption)
                std::rethrow_exception(result.interruption);
            take(result);
        }
    }
    return std::move(request.plans);
}

} // namespace halfwise
