#pragma once

#include "core/engine/Engine.h"
#include "core/engine/device/Devices.h"

namespace halfwise {

/// `trainPlan` at a workplace that is already chosen.
void trainPlanAt(const Workplace& place, const Graph& graph, const Plan& plan, const TrainOptions& options,
                 const Progress& progress, const StepListener& listener);

} // namespace halfwise
