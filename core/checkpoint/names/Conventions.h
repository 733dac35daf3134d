#pragma once

// Infers from tensor names what no format records, by the conventions of training and quantisation tools.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Sets `isFixed` on the scales and zero points that lie beside a quantised weight, so that no plan converts them.
void fixQuantisationScales(std::vector<StoredTensor>& tensors);

/// Returns whether one part of a dotted name, such as "exp_avg_sq", marks optimiser state wherever it occurs.
bool isNamedAsOptimizerSlot(std::string_view part);

/// Returns a training checkpoint's weight sets (model, EMA, optimiser state), in the file's order, or none if the file
/// holds only model weights. Optimiser state may lie at any depth of the names, and includes no tensor of a model.
std::vector<WeightSet> findWeightSets(const std::vector<StoredTensor>& tensors);

/// Throws for a checkpoint that consists of DeepSpeed ZeRO-3's placeholders, and adds a note to one that has a few.
/// ZeRO-3 saves a tensor of shape [0] for each weight that it has partitioned.
void checkForPlaceholders(Checkpoint& checkpoint);

} // namespace halfwise
