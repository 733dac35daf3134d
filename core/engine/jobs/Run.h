#pragma once

#include "core/engine/Engine.h"
#include "core/engine/device/Devices.h"

namespace halfwise {

/// Does the work of `runPlan` on a given device with a given scanner, which lets tests imitate a GPU.
RunReport runPlanAt(const DeviceContext& place, const Graph& graph, const Plan& plan, const RunOptions& options,
                    const Progress& progress, RunCache* cache = nullptr, const PreviewListener& listener = {},
                    LiveModel* live = nullptr);

} // namespace halfwise
