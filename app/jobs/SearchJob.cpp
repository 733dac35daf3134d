#include "app/jobs/SearchJob.h"

#include "app/jobs/EvaluateJob.h"
#include "app/jobs/LowBitJobs.h"
#include "app/sources/CalibrationSamples.h"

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

/// Evaluates each plan that was run, and chooses the one that passes with the best value of the first metric.
void chooseByMeasure(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
                     SearchReport& report)
{
    for (Candidate& candidate : report.tried)
        candidate.evaluation =
            evaluateJob(engines, {input.model, input.tree, candidate.planAfter({}).plan()},
                        {options.settings, options.goal.measure}, progress.prefixed(candidate.label()))
                .whole();
    const auto rank = [&](const Candidate& candidate) {
        const MetricResult metric = candidate.evaluation.value().metrics().at(0);
        const MetricInfo::Goal goal = metric.info().goal;
        const double loss = goal == MetricInfo::Goal::Unknown ? std::abs(metric.plan - metric.reference)
                            : goal == MetricInfo::Goal::Lower ? metric.plan
                                                              : -metric.plan;
        return std::tuple(!report.passesGoal(candidate), std::isnan(loss) ? HUGE_VAL : loss, candidate.harm());
    };
    report.best = std::ranges::min_element(report.tried, {}, rank) - report.tried.begin();
    report.met = report.passesGoal(report.chosen());
}

SearchReport searchFormats(Engines& engines, const JobInput& input, const SearchOptions& options,
                           const Progress& progress, const CandidateListener& onCandidate)
{
    Engine& engine = input.engineIn(engines);
    Plan start = input.plan;
    if (start.rounding != Rounding::Gptq || !start.calibration)
        start.calibration = calibrationOn(input.model, *input.tree);
    const Model model = modelToCalibrate(engines, input, *start.calibration, progress);
    SearchReport report = engine.search(model, start, options, progress, onCandidate);
    if (report.chosen().batches.empty())
        return report;
    if (options.goal.measure != Measure())
        chooseByMeasure(engines, input, options, progress, report);
    if (input.model.source && report.met) {
        Candidate& winner = report.tried.at(report.best.value());
        const JobInput chosen{model, input.tree, winner.planAfter(start).plan()};
        const Plan plan = calibratedPlan(engines, chosen, options.settings, progress);
        CheckReport checked = engine.check(model, plan, {options.settings, true}, progress.prefixed(winner.label()));
        winner.repairs = std::move(checked.repairs);
        report.verification = checked.verification;
        report.met = checked.verification.equal.value_or(true);
    }
    return report;
}

} // namespace

SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
                       const CandidateListener& onCandidate)
{
    if (options.goal.measure != Measure())
        input.model.requireSource("A metric");
    if (!options.goal.budget && !input.plan.pins.empty())
        refuseFormats(input.plan, "A search without --budget");
    SearchReport report = options.goal.budget
                              ? searchFormats(engines, input, options, progress, onCandidate)
                              : input.engineIn(engines).search(input.model, input.plan, options, progress, onCandidate);
    const std::vector<Candidate> ladder = std::exchange(report.ladder, {});
    if (input.model.source && report.met && !options.goal.budget) {
        LiveJudge judge(engines, input, options, progress, report);
        report.met = judge.passes(report.best.value());
        if (!report.met)
            judge.climb(ladder, onCandidate);
        report.verification = judge.verificationOf(report.best.value());
    }
    return {{input.plan, options.settings, report.options.settings.device}, std::move(report)};
}

} // namespace halfwise
