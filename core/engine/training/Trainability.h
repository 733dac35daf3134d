#pragma once

#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// Throws a bad-input error if the model has no loss, no parameter to train, or code that `needsLiveTraining`.
void refuseIfUntrainable(const Graph& graph, PlannedModel& model);

} // namespace halfwise
