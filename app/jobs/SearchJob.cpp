#include "app/jobs/SearchJob.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// Verifies the plan that a search chose. If that takes a trace of the plan's own, its figures are measured again.
void verifyChosen(Engine& engine, const Model& model, const RunSettings& settings, SearchReport& report,
                  const Progress& progress)
{
    Candidate& chosen = report.tried.at(report.best.value());
    const Plan plan{chosen.rules};
    report.verification = engine.verify(model, plan, settings, progress);
    if (report.verification.retraced) {
        const RunReport again = engine.run(model, plan, {.settings = settings, .fixes = false}, progress);
        const bool changesIntegers =
            std::ranges::any_of(again.outputs, [](const OutputReport& output) { return output.changed > 0; });
        for (std::size_t index = 0; index < chosen.batches.size(); ++index) {
            const BatchReport& batch = again.batches.at(index);
            chosen.batches[index] = {1, changesIntegers ? HUGE_VAL : batch.error.value_or(0), batch.loss,
                                     batch.referenceLoss};
        }
        chosen.repairs = again.repairs;
        report.notes.emplace_back(
            "The merged traces mispredicted this plan, so its figures come from a trace of its own.");
    }
    report.met = report.verification.equal.value_or(true) && report.passesGoal(chosen);
}

} // namespace

SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, bool verifies,
                       const Progress& progress, const CandidateListener& onCandidate)
{
    if (verifies)
        input.model.requireSource("Verifying");
    Engine& engine = input.engineIn(engines);
    SearchReport report = engine.search(input.model, input.plan, options, progress, onCandidate);
    if (verifies && report.met)
        verifyChosen(engine, input.model, options.settings, report, progress);
    return {{input.plan, options.settings, report.options.settings.device}, std::move(report)};
}

} // namespace halfwise
