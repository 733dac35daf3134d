#pragma once

#include "app/gui/state/WindowState.h"
#include "core/report/findings/PlanVerdict.h"

namespace halfwise {

/// Returns nothing if the current plan has neither run nor been evaluated to the end.
std::optional<PlanVerdict> verdictOnPlan(const WindowState& state);

} // namespace halfwise
