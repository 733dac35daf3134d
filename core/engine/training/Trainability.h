#pragma once

#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// Throws a bad-input error if the model has no loss, no parameter to train, or backward code of its own, which no
/// graph holds.
void refuseIfUntrainable(const Graph& graph, PlannedModel& model);

} // namespace halfwise
