#pragma once

#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Adapts a plan that was made for a bare checkpoint to the full model, whose names may start with a base-model prefix.
/// `lost` receives the matches that fit the model neither with nor without the prefix. `set` is the path of the model's
/// weights in a training checkpoint, if they came from one.
Plan carriedOver(const Plan& plan, const ModuleTree& tree, std::vector<std::string>& lost, const std::string& set = {});

} // namespace halfwise
