#pragma once

#include "app/gui/state/WindowState.h"
#include "core/report/findings/Verdict.h"

namespace halfwise {

/// Whether the current plan is safe, by all that the window knows: its run, its evaluation and its training.
struct PlanVerdict {
    /// What `text` says beyond the cause that the run has found.
    enum class Basis { Run, Evaluation, Training };

    Verdict::Safety safety = Verdict::Safety::Safe;
    Basis basis = Basis::Run;
    QString heading;
    QString text;
};

/// Returns nothing if the current plan has neither run nor been evaluated to the end.
std::optional<PlanVerdict> verdictOnPlan(const WindowState& state);

} // namespace halfwise
