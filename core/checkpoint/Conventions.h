#pragma once

// What no format records, and only the names that training and quantisation tools give to tensors can tell.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Marks as fixed the scales and zero points that lie beside a quantised weight.
void fixQuantisationScales(std::vector<StoredTensor>& tensors);

/// Whether a part of a name is such as "exp_avg_sq", which makes it an optimiser's wherever it lies.
bool isNamedAsOptimizerSlot(std::string_view part);

/// The model, EMA and optimiser sets, in the file's order. Empty unless there are several, or the one is no model.
/// An optimiser's set may lie at any depth, and holds no tensor of a model.
std::vector<WeightSet> findWeightSets(const std::vector<StoredTensor>& tensors);

/// DeepSpeed's ZeRO-3 leaves a tensor of shape [0] for each weight that it has partitioned. Refuses a checkpoint that
/// consists of those, and adds a note to one that has a few.
void checkForPlaceholders(Checkpoint& checkpoint);

} // namespace halfwise
