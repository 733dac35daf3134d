#pragma once

#include "app/gui/state/plan/PlanState.h"

namespace halfwise {

/// Returns the edit that would move the items to a lane, with no description. Throws a bad-input error for a format
/// that reaches no linear layer among the items, or that does not fit one.
PlanState::Edit editToMove(const ModuleTree& tree, const PlanState& plan, const std::vector<Item>& items,
                           Precision precision);

} // namespace halfwise
