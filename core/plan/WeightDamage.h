#pragma once

// Finds casts to fp16 or bf16 that ruin a stored tensor without making it infinite. docs/exports.md has the criteria.

#include "core/base/Progress.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// The harm that a cast does to one tensor.
struct CastDamage {
    std::uint64_t count = 0; ///< The number of values that the cast makes zero, or makes equal to another.
    std::string effect;      ///< The harm, to follow "In fp16, ", such as "97% of its values become zero".
};

/// Returns the damage of casting a tensor to `dtype`. Returns nothing for a harmless cast, and for one that overflows,
/// which is reported separately. With `isBesideWeight`, a bias may become zero, since it is added to a weight's result.
/// For a healthy tensor, only the first values are read.
std::optional<CastDamage> damageOfCast(const StoredTensor& tensor, DType dtype, bool isBesideWeight,
                                       const Progress& progress = {});

struct WeightDamage : CastDamage {
    std::size_t tensor = 0; ///< The damaged tensor's index in the `ModuleTree`; for a tied one, its first name's.
};

/// Returns the tensors that a resolved plan ruins, in the tree's order. It reads their values, and needs no engine.
std::vector<WeightDamage> findWeightDamage(const ModuleTree& tree, const Resolution& resolution,
                                           const Progress& progress = {});

} // namespace halfwise
