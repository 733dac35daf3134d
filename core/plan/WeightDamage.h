#pragma once

// Casts to fp16 or bf16 that ruin a stored tensor and leave no infinity. docs/exports.md has the criteria.

#include "core/plan/Resolution.h"

namespace halfwise {

struct CastDamage {
    std::uint64_t count = 0; ///< the values that vanish or collide
    std::string effect;      ///< goes on from "In fp16, ", as in "97% of its values become zero"
};

/// Absent for a harmless cast, and for one that overflows, which is a finding of its own. A bias that is added to a
/// weight's result may vanish. Of a healthy tensor, only the first values are read.
std::optional<CastDamage> damageOfCast(const StoredTensor& tensor, DType dtype, bool isBesideWeight,
                                       const Progress& progress = {});

struct WeightDamage : CastDamage {
    std::size_t tensor = 0; ///< by the first of its names
};

/// The tensors that the resolved plan ruins, in the tree's order. It needs their values, and no engine.
std::vector<WeightDamage> findWeightDamage(const ModuleTree& tree, const Resolution& resolution,
                                           const Progress& progress = {});

} // namespace halfwise
