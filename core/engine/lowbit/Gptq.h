#pragma once

#include "core/engine/jobs/LivePasses.h"

namespace halfwise {

/// Returns a checksum of the graph's batches, by which a plan recognises its calibration samples.
std::string digestOfBatches(const Graph& graph);

/// Gives each plan that rounds by GPTQ its `codes`, as files in `folder`, and makes the files that are missing. The
/// inputs of the layers come from one fp32 pass over the graph's batches, which stops at each layer in turn.
/// `beforeWork` is called if there is anything to make.
void addGptqCodes(std::span<Plan> plans, const Graph& graph, const std::filesystem::path& folder,
                  const Execution& execution, const LivePasses& live, const Progress& progress,
                  const std::function<void()>& beforeWork = {});

} // namespace halfwise
