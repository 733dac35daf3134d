#pragma once

#include "core/plan/ModuleTree.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// The usual remedy for a finding of training. Unlike a forward run's fix, it has not been tried.
enum class Cure { MasterWeights, DynamicScale };

/// Absent if there is none, or if the plan already has it.
std::optional<Cure> cureFor(const Finding& finding, const Plan& plan, const ModuleTree& tree);
std::string_view cureName(Cure cure);
Plan withCure(Plan plan, Cure cure);

} // namespace halfwise
