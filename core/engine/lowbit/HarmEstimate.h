#pragma once

#include "core/engine/jobs/LivePasses.h"
#include "core/report/HarmReport.h"

namespace halfwise {

/// Estimates the harm of each format in each linear layer, from one forward and one backward pass in fp32 over each
/// batch. The layers have the dtypes of `plan`. docs/plans.md gives the method.
HarmReport estimateHarm(const Graph& graph, const Plan& plan, const std::vector<LowBitFormat>& formats,
                        const Execution& execution, WeightStore& store, const LivePasses& live,
                        const Progress& progress);

} // namespace halfwise
