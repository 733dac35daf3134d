#pragma once

#include "core/plan/edits/Edit.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Says what a fix does to a plan, as in "move 38 modules to fp32, which adds 3.2 MB."
std::string describeFix(const Fix& fix, const ModuleTree& tree, const Plan& plan);

} // namespace halfwise
