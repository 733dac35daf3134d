#include "app/jobs/SearchJob.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// Gives the plan that a search chose the figures of a run on the live model.
void verifyChosen(Engine& engine, const Model& model, const RunSettings& settings, SearchReport& report,
                  const Progress& progress)
{
    Candidate& chosen = report.tried.at(report.best.value());
    const RunReport run = engine.run(model, {chosen.rules}, {.settings = settings, .fixes = false}, progress);
    report.verification = run.verification;
    chosen.repairs = run.repairs;
    const bool changesIntegers =
        std::ranges::any_of(run.outputs, [](const OutputReport& output) { return output.changed > 0; });
    bool differs = false;
    for (std::size_t index = 0; index < chosen.batches.size(); ++index) {
        const BatchReport& batch = run.batches.at(index);
        const double error = changesIntegers ? HUGE_VAL : batch.error.value_or(0);
        // A run's error includes that of the loss, which a search may ignore.
        if (batch.loss == chosen.batches[index].loss &&
            (error == chosen.batches[index].error || (batch.loss && report.options.goal.ignoresLoss)))
            continue;
        chosen.batches[index] = {1, error, batch.loss, batch.referenceLoss};
        differs = true;
    }
    if (differs)
        report.notes.emplace_back("The merged traces mispredicted this plan, so its figures come from the live model.");
    report.met = report.verification.equal.value_or(true) && report.passesGoal(chosen);
}

} // namespace

SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
                       const CandidateListener& onCandidate)
{
    Engine& engine = input.engineIn(engines);
    SearchReport report = engine.search(input.model, input.plan, options, progress, onCandidate);
    RunSettings settings = options.settings;
    settings.reference = options.reference();
    if (input.model.source && report.met)
        verifyChosen(engine, input.model, settings, report, progress);
    return {{input.plan, options.settings, report.options.settings.device}, std::move(report)};
}

} // namespace halfwise
