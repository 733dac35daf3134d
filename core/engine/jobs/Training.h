#pragma once

#include "core/engine/Engine.h"
#include "core/engine/device/Devices.h"

namespace halfwise {

/// Does the work of `trainPlan` on a given device with a given scanner, which lets tests imitate a GPU.
void trainPlanAt(const DeviceContext& place, const Graph& graph, const Plan& plan, const TrainOptions& options,
                 const Progress& progress, const StepListener& listener, LiveModel* live = nullptr);

} // namespace halfwise
