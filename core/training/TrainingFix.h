#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Returns the usual fix for a finding of a training run, or nothing if there is none or the plan already has it.
std::optional<TrainingFix> trainingFixFor(const Finding& finding, const Plan& plan, const ModuleTree& tree);
std::string_view trainingFixName(TrainingFix fix);
/// Returns the plan with the fix that `trainingFixFor` gave for the finding.
Plan withTrainingFix(Plan plan, TrainingFix fix, const Finding& finding);

} // namespace halfwise
