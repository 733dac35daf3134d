#pragma once

#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

namespace halfwise {

/// The plan of a bare checkpoint, for the model that it belongs to, whose names may start with a base-model prefix.
/// `lost` gets the matches that fit neither way.
/// `set` is where the model's weights lay in a training checkpoint.
Plan carriedOver(const Plan& plan, const ModuleTree& tree, std::vector<std::string>& lost, const std::string& set = {});

} // namespace halfwise
