#pragma once

// Which libraries and servers load the export of a plan with low-bit formats.

#include "core/plan/Resolution.h"

namespace halfwise {

bool isServedByOlderVllm(const LowBitFormat& format);

/// Returns the first layers that vLLM joins into one matrix and that differ in their formats, or none.
std::vector<std::string> splitJoinedLayers(const ModuleTree& tree, const Resolution& resolution,
                                           const SavedResolution& saved = {});

/// Returns "transformers", followed by "vllm" and then "older vllm" as far as they serve the plan's formats.
std::vector<std::string> runtimesFor(const ModuleTree& tree, const Resolution& resolution,
                                     const SavedResolution& saved = {});
/// Turns the result of `runtimesFor` into a sentence.
std::string describeRuntimes(const std::vector<std::string>& runtimes);

} // namespace halfwise
