#include "app/gui/controllers/running/ComparisonController.h"

namespace halfwise {

void ComparisonController::compare(bool benchmarks, const std::optional<Measure>& measure)
{
    const CompareRequest request{m_state.namedPlans.figuresOf(m_state.namedPlans.withCurrent()), m_state.settings.run(),
                                 benchmarks, measure};
    m_jobs.start(tr("Comparing"), [this, request, input = m_state.run.jobInput()](const Progress& progress) {
        compareJob(m_engines, input, request, progress, [&](const PlanFigures& figures) {
            post([this, figures, settings = request.settings] {
                if (settings == m_state.settings.run())
                    m_state.namedPlans.updateFigures(figures.provenance.plan, [&](PlanFigures& row) { row = figures; });
            });
        });
        return [] {};
    });
}

void ComparisonController::benchmark(const OptimizerSettings& optimizer)
{
    const BenchmarkOptions options{m_state.settings.run(), BenchmarkOptions::Work::Both, optimizer};
    m_jobs.start(tr("Measuring"), [this, options, input = m_state.run.jobInput()](const Progress& progress) {
        return [this, result = benchmarkJob(m_engines, input, options, progress)] {
            if (result.provenance.settings.device == m_state.settings.run().device) // no other setting changes a time
                m_state.namedPlans.updateFigures(result.provenance.plan,
                                                 [&](PlanFigures& row) { row.take(result.report); });
            m_state.benchmark.setResult(result);
        };
    });
}

void ComparisonController::diff(const std::filesystem::path& other)
{
    m_jobs.start(tr("Comparing the checkpoints"), [this, other, tree = m_state.model.tree()](const Progress& progress) {
        const std::shared_ptr<const Checkpoint> open(tree, &tree->checkpoint());
        return [this, result = std::make_shared<const CheckpointDiff>(
                          diffCheckpoints(open, openCheckpoint(other), progress))] { m_state.diff.setResult(result); };
    });
    emit diffStarted(qt(other.string()));
}

} // namespace halfwise
