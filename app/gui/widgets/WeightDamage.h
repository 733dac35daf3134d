#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/Banner.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Lists in the banner the tensors that the plan destroys, with a button that edits the plan to keep them as stored.
void showWeightDamage(Banner& banner, const std::vector<Finding>& damage, PlanState& plan);

} // namespace halfwise
