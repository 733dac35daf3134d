#pragma once

#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

namespace halfwise {

enum class Preset { AllFp16, AllBf16, NormsInFp32 };

/// Reads "fp16", "bf16" or "norms-fp32".
Preset parsePreset(std::string_view text);

/// Adds its rules to the plan. Throws for norms, if the model has none.
void applyPreset(Preset preset, const ModuleTree& tree, Plan& plan);

} // namespace halfwise
