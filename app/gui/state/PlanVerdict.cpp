#include "app/gui/state/PlanVerdict.h"

#include "app/gui/state/QtText.h"

namespace halfwise {
namespace {

/// Returns the current plan's evaluation, if it has covered all the data or has ended in an error.
const EvaluationReport* finishedEvaluation(const QualityState& quality)
{
    const EvaluationReport* report = quality.result() && !quality.isStale() ? &quality.result()->report : nullptr;
    return report && (report->isComplete() || report->severity() == Severity::Error) ? report : nullptr;
}

/// Returns the first error of the latest training run under the current plan.
const Finding* trainingError(const WindowState& state)
{
    const Finding* error = nullptr;
    for (const TrainingRun& run : state.training.all()) {
        if (!run.isEarlier() && run.report.plan.trainsLike(state.plan.current()))
            error = run.report.firstError();
    }
    return error;
}

} // namespace

std::optional<PlanVerdict> verdictOnPlan(const WindowState& state)
{
    using enum Verdict::Safety;
    const RunReport* report = state.run.currentReport();
    const EvaluationReport* evaluation = finishedEvaluation(state.quality);
    if (!report && !evaluation)
        return std::nullopt;

    PlanVerdict verdict;
    std::string cause;
    if (report) {
        const Verdict ofRun(*report);
        cause = ofRun.cause + ' ';
        verdict = {.safety = ofRun.safety, .text = qt(cause + ofRun.cost)};
    }
    if (evaluation) {
        verdict.basis = PlanVerdict::Basis::Evaluation;
        verdict.text = qt(cause) + QObject::tr("On %1: %2")
                                       .arg(qt(formatCount(evaluation->samples(), "sample", "samples")),
                                            qt(printable(evaluation->verdict())));
        if (const std::optional<Severity> severity = evaluation->severity(); severity && verdict.safety != Unsafe)
            verdict.safety = severity == Severity::Error ? Unsafe : Doubtful;
    }
    const Plan& plan = state.plan.current();
    verdict.heading = verdict.safety == Safe && plan.rules.empty() && !plan.autocast ? QObject::tr("Safe as stored")
                                                                                     : qt(safetyName(verdict.safety));
    if (const Finding* error = verdict.safety == Unsafe ? nullptr : trainingError(state))
        return PlanVerdict{
            Unsafe, PlanVerdict::Basis::Training, QObject::tr("Not safe to train"),
            QObject::tr("In training, %1. In forward passes alone: %2").arg(qt(error->gist()), verdict.text)};
    return verdict;
}

} // namespace halfwise
