#pragma once

#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Rules that suit any model.
struct Preset {
    std::optional<Precision> whole; ///< The precision for the whole model. Absent to move only its norms, to fp32.

    static constexpr Preset normsInFp32() { return {}; }
};

/// Parses a preset's name: "fp16", "bf16", "norms-fp32" or a low-bit format.
Preset parsePreset(std::string_view text);

/// Adds a preset's rules to the plan. `normsInFp32` throws if the model has no normalisation layers.
void applyPreset(Preset preset, const ModuleTree& tree, Plan& plan);

} // namespace halfwise
