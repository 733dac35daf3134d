#pragma once

#include "core/engine/Devices.h"
#include "core/engine/Engine.h"

namespace halfwise {

/// `trainPlan` at a workplace that is already chosen.
void trainPlanAt(const Workplace& place, const Graph& graph, const Plan& plan, const TrainOptions& options,
                 const Progress& progress, const StepListener& listener);

} // namespace halfwise
