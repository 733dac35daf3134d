#include "core/engine/Run.h"

#include "core/base/Text.h"
#include "core/engine/Comparison.h"
#include "core/engine/HarmCheck.h"
#include "core/engine/OperationErrors.h"
#include "core/engine/OwnErrors.h"
#include "core/engine/Watcher.h"
#include "core/report/Analysis.h"
#include "core/report/FixTrial.h"
#include "core/report/Forecast.h"

#include <ATen/core/grad_mode.h>

#include <chrono>

namespace halfwise {
namespace {

class Run
{
public:
    Run(const Workplace& place, const Graph& graph, const Plan& plan, const RunOptions& options,
        const Progress& progress)
        : m_place(place), m_graph(graph), m_plan(plan), m_options(options), m_progress(progress),
          m_planned(graph, plan, place.device, place.imitation(options.exact)),
          m_analysis(*graph.tree, m_planned.resolution(), m_planned.weightOverflows()),
          m_isOwnReference(options.reference && m_planned.isAllIn(*options.reference))
    {
        if (Forecast::isPossible(plan, m_planned.resolution()))
            m_forecast.emplace(graph);
    }

    RunReport measure()
    {
        RunReport report;
        report.device = m_place.device.str();
        report.exact = m_options.exact;
        report.reference = m_options.reference;
        report.autocast = m_plan.autocast;
        report.notes = m_planned.notes(m_place.caveat);
        for (std::size_t batch = 0; batch < m_graph.batches.size(); ++batch)
            report.batches.push_back(measureBatch(batch));
        if (m_referenceIsSpoilt)
            report.notes.emplace_back(
                "The reference's own outputs hold inf or NaN, so precision is not their only cause.");
        for (int repeat = 0; repeat < m_options.repeat; ++repeat)
            report.passSeconds.push_back(timePass(repeat));
        m_analysis.finish(report);
        if (m_forecast)
            report.forecast = m_forecast->finish();
        return report;
    }

private:
    static constexpr std::size_t kOutputs = std::numeric_limits<std::size_t>::max(); ///< a key that no step has

    PlannedModel& uniformModel(DType dtype)
    {
        return m_uniform.try_emplace(dtype, m_graph, Plan::uniform(dtype), m_place.device, m_planned.imitation())
            .first->second;
    }

    Executor start(PlannedModel& model, std::size_t batch) const { return {model, m_graph, batch, m_progress}; }

    BatchReport measureBatch(std::size_t batch)
    {
        Executor planned = start(m_planned, batch);
        Watcher watcher(planned.compiled(), m_place.scanner, Watcher::Looks::WhereNeeded);
        std::optional<Executor> separate;
        if (m_options.reference && !m_isOwnReference)
            separate.emplace(start(uniformModel(*m_options.reference), batch));
        const Executor& reference = separate ? *separate : planned;
        Watcher referenceWatcher(reference.compiled(), m_place.scanner, Watcher::Looks::Never);
        const Counterparts counterparts = planned.program().counterpartsIn(reference.program());

        std::optional<OwnErrors> own;
        if (separate && m_options.ownErrors)
            own.emplace(start(m_planned, batch), m_place.scanner);

        // The passes keep in step from one boundary to the next, so that none has to keep its results.
        Distances distances(m_place.scanner);
        const std::vector<Step>& steps = planned.program().steps;
        for (std::size_t index = 0; index < steps.size(); ++index) {
            announce(batch, static_cast<double>(index) / static_cast<double>(steps.size()));
            planned.runUntil(index + 1, &watcher);
            const std::optional<std::size_t> twin = counterparts[index];
            if (!separate || steps[index].operation || !twin || *twin < separate->position())
                continue;
            separate->runUntil(*twin + 1, &referenceWatcher);
            for (const auto& [position, result] : planned.passed()) {
                if (const auto wanted = separate->passed().find(position); wanted != separate->passed().end())
                    distances.add(index, result, wanted->second);
            }
            if (own)
                own->cross(index, *separate);
        }
        if (separate) {
            separate->finish(&referenceWatcher);
            const std::vector<at::Tensor> got = planned.outputs();
            const std::vector<at::Tensor> wanted = separate->outputs();
            for (std::size_t i = 0; i < std::min(got.size(), wanted.size()); ++i)
                distances.add(kOutputs, got[i], wanted[i]);
        }

        PassMeasurement measured = watcher.complete([&] { return start(m_planned, batch); });
        const PassMeasurement referenceMeasured = separate ? referenceWatcher.finish() : measured;
        std::map<std::size_t, double> errors = distances.collect();
        for (std::size_t index = 0; index < steps.size(); ++index) {
            if (errors.contains(index) || (m_isOwnReference && steps[index].kind == Step::Kind::Leave))
                measured[index].error = errors[index];
            if (m_isOwnReference)
                measured[index].ownError = measured[index].error;
        }
        for (const auto& [index, error] : own ? own->collect() : std::map<std::size_t, double>())
            measured[index].ownError = error;
        MeasuredPass pass{planned.program(), measured};
        BatchReport report{isFinite(planned.outputs()), planned.loss(), {}, {}};
        if (m_options.reference) {
            pass.referenceProgram = &reference.program();
            pass.referenceSteps = &referenceMeasured;
            pass.counterparts = &counterparts;
            pass.referenceDType = *m_options.reference;
            report.referenceLoss = reference.loss();
            report.error = errors[kOutputs];
        }
        const bool referenceIsSpoilt = m_options.reference && !report.finite && !isFinite(reference.outputs());
        m_referenceIsSpoilt = m_referenceIsSpoilt || referenceIsSpoilt;
        pass.spoilsOutputs = !report.finite && !referenceIsSpoilt;
        m_analysis.add(pass, harmlessCalls(pass, batch), [&](const std::vector<LossyCall>& calls) {
            return measureOperationErrors(start(m_planned, batch), start(uniformModel(*m_options.reference), batch),
                                          calls, m_place.scanner);
        });
        if (m_forecast)
            m_forecast->add(pass, batch);
        if (batch == 0 && !m_options.saveOutputs.empty())
            saveTensors(m_options.saveOutputs, planned.outputs());
        return report;
    }

    std::set<std::size_t> harmlessCalls(const MeasuredPass& pass, std::size_t batch)
    {
        const std::set<std::size_t> calls = pass.overflowingCalls();
        if (calls.empty())
            return {};
        return findHarmlessCalls(start(m_planned, batch), start(uniformModel(DType::Fp32), batch), calls,
                                 !pass.spoilsOutputs);
    }

    double timePass(int repeat)
    {
        m_progress.report(static_cast<double>(repeat) / m_options.repeat, "Timing passes");
        const auto begin = std::chrono::steady_clock::now();
        for (std::size_t batch = 0; batch < m_graph.batches.size(); ++batch) {
            Executor executor = start(m_planned, batch);
            Watcher watcher(executor.compiled(), m_place.scanner, Watcher::Looks::WhereNeeded);
            executor.finish(&watcher);
            watcher.complete([&] { return start(m_planned, batch); });
        }
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
    }

    static bool isFinite(const std::vector<at::Tensor>& tensors)
    {
        return std::all_of(tensors.begin(), tensors.end(), [](const at::Tensor& tensor) {
            return (!isConvertible(tensor) && !tensor.is_complex()) || tensor.isfinite().all().item<bool>();
        });
    }

    void announce(std::size_t batch, double fraction) const
    {
        const std::size_t count = m_graph.batches.size();
        m_progress.report((static_cast<double>(batch) + fraction) / static_cast<double>(count),
                          fmt::format("Running batch {} of {}", batch + 1, count));
    }

    const Workplace& m_place;
    const Graph& m_graph;
    const Plan& m_plan;
    const RunOptions& m_options;
    const Progress& m_progress;
    PlannedModel m_planned;
    std::map<DType, PlannedModel> m_uniform;
    Analysis m_analysis;
    std::optional<Forecast> m_forecast;
    bool m_isOwnReference;
    bool m_referenceIsSpoilt = false;
};

} // namespace

RunReport runPlanAt(const Workplace& place, const Graph& graph, const Plan& plan, const RunOptions& options,
                    const Progress& progress)
{
    const at::NoGradGuard noGrad;
    graph.tree->checkpoint().file->throwIfChanged();
    progress.report(-1, "Converting the weights");
    RunReport report = Run(place, graph, plan, options, progress).measure();
    if (!options.fixes)
        return report;

    const RunOptions forTrials{options.device, options.exact, options.reference};
    const Progress trying{[&](double fraction, const std::string&) { progress.report(fraction, "Trying a fix"); },
                          progress.stop};
    try { // wider weights may not fit the device, and that must not cost the run that is already done
        // Only a reference shows how far the large values travel.
        if (!options.reference && report.firstError())
            adoptEdits(report, Run(place, graph, plan, {options.device, options.exact}, trying).measure());
        tryFixes(report, *graph.tree, plan,
                 [&](const Plan& edited) { return Run(place, graph, edited, forTrials, trying).measure(); });
    } catch (const std::exception& error) {
        progress.throwIfCancelled();
        report.notes.push_back(
            fmt::format("No fixes are offered, since trying them failed: {}", firstLineOf(error.what())));
    }
    return report;
}

class RunCache
{
};

std::shared_ptr<RunCache> makeRunCache()
{
    return std::make_shared<RunCache>();
}

RunReport runPlan(const Graph& graph, const Plan& plan, const RunOptions& options, const Progress& progress,
                  RunCache* /*cache*/, const PreviewListener& /*listener*/)
{
    RunReport report;
    workAt(options.device, [&](const Workplace& place) { report = runPlanAt(place, graph, plan, options, progress); });
    return report;
}

} // namespace halfwise
