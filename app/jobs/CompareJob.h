#pragma once

#include "app/jobs/BenchmarkJob.h"
#include "app/jobs/EvaluateJob.h"
#include "app/sources/Project.h"

namespace halfwise {

/// One plan's row in a comparison of plans.
struct PlanFigures {
    enum Column { Name, Size, Error, Loss, Findings, Time, Memory, ColumnCount };

    struct Run {
        std::optional<double> error; ///< The largest error against the reference among outputs other than a loss.
        std::optional<double> loss;
        std::uint64_t errors = 0; ///< The number of the run's findings whose severity is error.
        std::uint64_t warnings = 0;
        std::string summary;
        std::optional<double> errorWithLoss;
    };

    std::string name;
    std::uint64_t bytes = 0;
    std::optional<Run> run;
    std::optional<BenchmarkVariant> benchmark; ///< The plan's time and memory in inference.
    bool isTimedOnCpu = false;
    Provenance provenance;
    std::optional<EvaluationReport> evaluation;

    /// Returns a comparison row with only the plan's name and size. Throws if the plan does not fit the module tree.
    static PlanFigures of(const NamedPlan& named, const ModuleTree& tree);
    void take(const RunReport& report);
    void take(const BenchmarkReport& report);
    void take(const EvaluationReport& report) { evaluation = report; }
    std::string text(Column column) const;
    std::optional<MetricResult> metric(const std::string& metricName) const;
    /// Returns this plan's results as `halfwise compare --json` prints it.
    OrderedJson toJson() const;

    static std::string heading(Column column, const std::vector<PlanFigures>& plans);
    /// Returns the names of the metrics that any of the plans has.
    static std::vector<std::string> metricNames(const std::vector<PlanFigures>& plans);
    /// Returns the headings and then a row for each plan, without the columns that are empty for all of them.
    static std::vector<std::vector<std::string>> table(const std::vector<PlanFigures>& plans);
};

struct CompareRequest {
    /// The plans to compare, each in its row's `provenance`. Results that a row already has are not measured again.
    std::vector<PlanFigures> plans;
    RunSettings settings;
    bool benchmarks = false;
    std::optional<Measure> measure; ///< If present, each plan is evaluated by it.
};

/// Runs each plan that has no run yet and, if asked, benchmarks and evaluates each that lacks that. The input's own
/// plan is not used. `onFigures` receives a row each time that it gains figures.
std::vector<PlanFigures> compareJob(Engines& engines, const JobInput& input, CompareRequest request,
                                    const Progress& progress,
                                    const std::function<void(const PlanFigures&)>& onFigures = {});

} // namespace halfwise
