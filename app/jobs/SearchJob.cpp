#include "app/jobs/SearchJob.h"

#include "app/jobs/EvaluateJob.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// Gives a plan the figures of a run on the live model. Returns true if they differ from those that it had.
bool takeLiveFigures(const RunReport& run, const SearchGoal& goal, Candidate& candidate)
{
    candidate.repairs = run.repairs;
    candidate.batches.resize(run.batches.size(), {.error = -1});
    const bool changesIntegers =
        std::ranges::any_of(run.outputs, [](const OutputReport& output) { return output.changed > 0; });
    bool differs = false;
    for (std::size_t index = 0; index < candidate.batches.size(); ++index) {
        const BatchReport& batch = run.batches[index];
        OutputMetrics& known = candidate.batches[index];
        const double error = changesIntegers ? HUGE_VAL : batch.error.value_or(0);
        // A run's error includes that of the loss, which a search may ignore.
        if (batch.loss == known.loss && (error == known.error || (batch.loss && goal.ignoresLoss)))
            continue;
        differs = differs || known.error >= 0;
        known = {1, error, batch.loss, batch.referenceLoss};
    }
    return differs;
}

/// Judges the plans of a search that has ended, on the live model.
class LiveJudge
{
public:
    LiveJudge(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
              SearchReport& report)
        : m_engines(engines), m_input(input), m_options(options), m_progress(progress), m_report(report)
    {
    }

    /// Runs a plan on the watched batches and, if the goal has a measure, on all the data. Returns true if it passes.
    bool passes(std::size_t index)
    {
        Candidate& candidate = m_report.tried.at(index);
        const Plan plan{candidate.rules};
        const Progress named = m_progress.prefixed(candidate.label());
        const RunReport run = m_input.engineIn(m_engines).run(m_input.model, plan,
                                                              {.settings = m_options.settings, .fixes = false}, named);
        m_verifications[index] = run.verification;
        if (takeLiveFigures(run, m_options.goal, candidate))
            m_report.notes.emplace_back(
                "The merged traces mispredicted a plan, so its figures come from the live model.");
        if (m_options.goal.measure != Measure())
            candidate.evaluation = evaluateJob(m_engines, {m_input.model, m_input.tree, plan},
                                               {m_options.settings, m_options.goal.measure}, named)
                                       .whole();
        return run.verification.equal.value_or(true) && m_report.passesGoal(candidate);
    }

    /// Looks for the first plan of the ladder that passes, by bisection.
    void climb(const std::vector<Candidate>& ladder, const CandidateListener& onCandidate)
    {
        for (std::size_t low = 0, high = ladder.size(); low < high;) {
            const std::size_t rung = (low + high - 1) / 2;
            const auto known = std::ranges::find(m_report.tried, ladder[rung].rules, &Candidate::rules);
            const auto index = static_cast<std::size_t>(known - m_report.tried.begin());
            const bool isNew = known == m_report.tried.end();
            if (isNew)
                m_report.tried.push_back(ladder[rung]);
            const bool isMet = passes(index);
            if (isNew && onCandidate)
                onCandidate(m_report.tried[index]);
            if (isMet || !m_report.met)
                m_report.best = index;
            m_report.met = m_report.met || isMet;
            (isMet ? high : low) = isMet ? rung : rung + 1;
        }
    }

    const Verification& verificationOf(std::size_t index) const { return m_verifications.at(index); }

private:
    Engines& m_engines;
    const JobInput& m_input;
    const SearchOptions& m_options;
    const Progress& m_progress;
    SearchReport& m_report;
    std::map<std::size_t, Verification> m_verifications;
};

} // namespace

SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
                       const CandidateListener& onCandidate)
{
    if (options.goal.measure != Measure())
        input.model.requireSource("A metric");
    SearchReport report = input.engineIn(engines).search(input.model, input.plan, options, progress, onCandidate);
    const std::vector<Candidate> ladder = std::exchange(report.ladder, {});
    if (input.model.source && report.met) {
        LiveJudge judge(engines, input, options, progress, report);
        report.met = judge.passes(report.best.value());
        if (!report.met)
            judge.climb(ladder, onCandidate);
        report.verification = judge.verificationOf(report.best.value());
    }
    return {{input.plan, options.settings, report.options.settings.device}, std::move(report)};
}

} // namespace halfwise
