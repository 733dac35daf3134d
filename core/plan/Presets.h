#pragma once

#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

namespace halfwise {

enum class Preset { AllFp16, AllBf16, NormsInFp32 };

/// Parses a preset's name: "fp16", "bf16" or "norms-fp32".
Preset parsePreset(std::string_view text);

/// Adds a preset's rules to the plan. `NormsInFp32` throws if the model has no normalisation layers.
void applyPreset(Preset preset, const ModuleTree& tree, Plan& plan);

} // namespace halfwise
