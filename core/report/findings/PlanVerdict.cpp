#include "core/report/findings/PlanVerdict.h"

#include "core/base/Escaping.h"

#include <fmt/core.h>

namespace halfwise {

std::optional<PlanVerdict> PlanVerdict::of(const Plan& plan, const RunReport* run, const EvaluationReport* evaluation,
                                           const Finding* trainingError)
{
    using enum Verdict::Safety;
    const bool isEvaluated = evaluation && (evaluation->isComplete() || evaluation->severity() == Severity::Error);
    if (!run && !isEvaluated)
        return std::nullopt;

    PlanVerdict verdict;
    std::string cause;
    if (run) {
        const Verdict ofRun(*run);
        cause = ofRun.cause + ' ';
        verdict = {.safety = ofRun.safety, .text = cause + ofRun.cost};
    }
    if (isEvaluated) {
        verdict.basis = Basis::Evaluation;
        verdict.text = fmt::format("{}On {}: {}", cause, formatCount(evaluation->samples(), "sample", "samples"),
                                   printable(evaluation->verdict()));
        if (const std::optional<Severity> severity = evaluation->severity(); severity && verdict.safety != Unsafe)
            verdict.safety = severity == Severity::Error ? Unsafe : Doubtful;
    }
    if (trainingError && verdict.safety != Unsafe)
        return PlanVerdict{
            Unsafe, Basis::Training, "Not safe to train",
            fmt::format("In training, {}. In forward passes alone: {}", trainingError->gist(), verdict.text)};
    const bool isAsStored = verdict.safety == Safe && plan.rules.empty() && !plan.autocast;
    verdict.heading = isAsStored ? "Safe as stored" : safetyName(verdict.safety);
    return verdict;
}

} // namespace halfwise
