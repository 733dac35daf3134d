#include "core/engine/jobs/Run.h"

#include "core/analysis/fixes/TryFixes.h"
#include "core/base/Text.h"
#include "core/engine/device/DeviceFailure.h"
#include "core/engine/exec/PlannedModel.h"
#include "core/engine/jobs/MeasuredRun.h"
#include "core/engine/memory/Heap.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <omp.h>

#include <future>

namespace halfwise {
namespace {

/// Makes the runs of one request: that of the plan, and those of its fixes.
class Runs
{
public:
    Runs(const DeviceContext& place, const Graph& graph, RunCache& cache, LiveModel* live)
        : m_place(place), m_graph(graph), m_cache(cache), m_live(live)
    {
    }

    /// Runs the plan as recorded from the live model, or from merged traces if the graph has no source.
    RunReport verified(const Plan& plan, const RunOptions& options, const Progress& progress,
                       const PreviewListener& listener = {})
    {
        const LivePasses live = livePasses(options, progress);
        std::future<void> conversion;
        if (m_streams && live.mustRecord(plan)) // Python needs room for its own pass
            m_cache.clear();
        else if (m_place.device().is_cpu() && live.mustRecord(plan))
            conversion = std::async(std::launch::async, [&] { convertWeights(plan, options); });
        RunReport report;
        const auto replay = [&](const Recording* recording) {
            conversion = {}; // waits for it
            return measure(report, plan, options, progress, live, recording, listener);
        };
        const Verification verification =
            live.verify(plan, replay, [&]() -> WeightStore& { return m_cache.weights(); });
        report.verification = verification;
        if (verification.equal == false && !verification.isRecorded) {
            report.findings.push_back(
                {.kind = FindingKind::ModelRaises, .op = "python", .message = verification.detail + '.'});
            report.verification.detail = "the live model does not finish under this plan";
        }
        return report;
    }

    /// Runs the plan from merged traces, if that is quicker than recording it and they fit together.
    std::optional<RunReport> predicted(const Plan& plan, const RunOptions& options, const Progress& progress,
                                       const PreviewListener& listener)
    {
        const LivePasses live = livePasses(options, progress);
        if (plan.autocast || !live.mustRecord(plan))
            return std::nullopt;
        live.recordDTypesOf(plan);
        RunReport report;
        try {
            measure(report, plan, options, progress, live, nullptr, listener);
        } catch (const Error&) {
            progress.throwIfCancelled();
            return std::nullopt;
        }
        if (std::ranges::count(report.findings, FindingKind::PathChanged, &Finding::kind) > 0)
            return std::nullopt; // the live model takes another path, of which these figures say nothing
        report.verification.isPending = true;
        return report;
    }

    /// Leaves the forecast out of the later runs, which only try fixes.
    void endForecasts() { m_forecasts = false; }

private:
    DeviceContext::Assignment assignmentFor(const RunOptions& options) const
    {
        return m_place.assign(*m_graph.tree, options.settings, 1);
    }

    LivePasses livePasses(const RunOptions& options, const Progress& progress) const
    {
        return {m_live, m_graph, m_place.under(options.settings), progress, [this] { m_cache.releaseGpus(); }};
    }

    /// Fills the cache with a run's weights while Python records. If that fails, the run meets the same failure.
    void convertWeights(const Plan& plan, const RunOptions& options)
    {
        const at::NoGradGuard noGrad;
        at::internal::lazy_init_num_threads();
        ::omp_set_num_threads(1); // a team's threads would wait for each other on the cores that Python uses
        m_cache.prepare(m_graph, assignmentFor(options));
        const Execution execution = m_place.under(options.settings);
        PlannedModel planned(m_graph, plan, execution, &m_cache.weights());
        if (const std::optional<DType> reference = options.settings.reference; reference && !m_cache.reference(0))
            PlannedModel(m_graph, Plan::uniform(*reference), execution.forReference(), &m_cache.weights());
        planned.weights().cacheFp32Copies();
    }

    /// Fills in the report, and returns how the outputs differ from the recording's.
    std::string measure(RunReport& report, const Plan& plan, const RunOptions& options, const Progress& progress,
                        const LivePasses& live, const Recording* recording, const PreviewListener& listener)
    {
        // A recording empties the GPU, so one during the run would have the weights uploaded twice.
        if (options.settings.reference && !m_place.device().is_cpu())
            live.recordReference(*options.settings.reference, LivePasses::Purpose::Replay);
        progress.report(-1, "Converting the weights");
        while (true) {
            try {
                m_cache.prepare(m_graph, assignmentFor(options));
                MeasuredRun run = measureRun(m_place, assignmentFor(options), m_graph, plan, options, progress, m_cache,
                                             live, recording, m_forecasts, listener);
                report = std::move(run.report);
                m_streams = run.streamedWeights;
                return run.difference;
            } catch (const c10::Error& error) { // the pass itself may fit, with the weights streaming
                if (!mayBeFullGpu(error) || !m_cache.giveUp())
                    throw;
                emptyAllocatorCache();
            }
        }
    }

    const DeviceContext& m_place;
    const Graph& m_graph;
    RunCache& m_cache;
    LiveModel* m_live;
    bool m_forecasts = true;
    bool m_streams = false; ///< True if the model's weights did not fit the memory budget in the last run.
};

} // namespace

RunReport runPlanAt(const DeviceContext& place, const Graph& graph, const Plan& plan, const RunOptions& options,
                    const Progress& progress, RunCache* cache, const PreviewListener& listener, LiveModel* live)
{
    const at::NoGradGuard noGrad;
    graph.tree->checkpoint().throwIfChanged();
    keepFreedMemory();
    RunCache own;
    RunCache& kept = cache ? *cache : own;
    Runs runs(place, graph, kept, live);
    if (std::optional<RunReport> predicted =
            options.predicts ? runs.predicted(plan, options, progress, listener) : std::nullopt)
        return *predicted;
    RunReport report = runs.verified(plan, options, progress, listener);
    if (!options.fixes)
        return report;

    runs.endForecasts();
    // The runs of fixes leave `fixes` on, so that each keeps the reference's results for the next.
    const RunOptions forFixes{options.settings};
    RunOptions withReference = forFixes;
    withReference.settings.reference = DType::Fp32;
    const bool hadGivenUp = kept.hasGivenUp();
    const Progress trying{[&](double fraction, const std::string&) { progress.report(fraction, "Trying a fix"); },
                          progress.stop};
    try { // wider activations may not fit the device, and that must not cost the run that is already done
        // Only a reference shows how far the large values travel.
        if (!options.settings.reference && report.firstError())
            adoptEdits(report, runs.verified(plan, withReference, trying));
        bool isVerified = false; // of the last run, which is that of the fix that is offered
        tryFixes(report, *graph.tree, plan, [&](const Plan& edited) {
            RunReport rerun = runs.verified(edited, forFixes, trying);
            isVerified = rerun.verification.equal.value_or(false);
            return rerun;
        });
        if (report.fix)
            report.fix->verified = isVerified;
    } catch (const std::exception& error) {
        progress.throwIfCancelled();
        report.notes.push_back(
            fmt::format("No fixes are offered, since trying them failed: {}", firstLineOf(error.what())));
    }
    if (!hadGivenUp)
        kept.resume();
    return report;
}

RunReport runPlan(const Graph& graph, const Plan& plan, const RunOptions& options, const Progress& progress,
                  RunCache* cache, const PreviewListener& listener, LiveModel* live)
{
    RunReport report;
    workAt(options.settings.device, [&](const DeviceContext& place) {
        report = runPlanAt(place, graph, plan, options, progress, cache, listener, live);
    });
    return report;
}

} // namespace halfwise
