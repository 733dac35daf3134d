#pragma once

#include "core/report/findings/Verdict.h"
#include "core/report/quality/EvaluationReport.h"

namespace halfwise {

/// Whether a plan is safe, by all its results: a run, an evaluation and a training run.
struct PlanVerdict {
    /// What `text` says beyond the cause that the run has found.
    enum class Basis { Run, Evaluation, Training };

    /// Takes null for a result that the plan lacks. An evaluation counts once it has covered all the data, or has an
    /// error. Returns nothing if there is neither a run nor such an evaluation.
    static std::optional<PlanVerdict> of(const Plan& plan, const RunReport* run, const EvaluationReport* evaluation,
                                         const Finding* trainingError);

    Verdict::Safety safety = Verdict::Safety::Safe;
    Basis basis = Basis::Run;
    std::string heading;
    std::string text;
};

} // namespace halfwise
