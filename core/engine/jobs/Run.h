#pragma once

#include "core/engine/Engine.h"
#include "core/engine/device/Devices.h"

namespace halfwise {

/// `runPlan` at a workplace that is already chosen.
RunReport runPlanAt(const Workplace& place, const Graph& graph, const Plan& plan, const RunOptions& options,
                    const Progress& progress, RunCache* cache = nullptr, const PreviewListener& listener = {});

} // namespace halfwise
