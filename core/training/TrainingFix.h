#pragma once

#include "core/plan/ModuleTree.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// The usual remedy for a finding of training. Unlike a forward run's fix, it has not been tried.
enum class TrainingFix { MasterWeights, DynamicScale };

/// Absent if there is none, or if the plan already has it.
std::optional<TrainingFix> trainingFixFor(const Finding& finding, const Plan& plan, const ModuleTree& tree);
std::string_view trainingFixName(TrainingFix fix);
Plan withTrainingFix(Plan plan, TrainingFix fix);

} // namespace halfwise
