#pragma once

// Which formats are worth trying on a model, and the knapsack that picks one for each layer.

#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

std::vector<LowBitFormat> formatsAmong(const std::vector<Precision>& precisions);

/// Returns an integer format with groups short enough to divide a matrix's width, or else with a scale for each row.
/// Any other format comes back as it is.
LowBitFormat narrowedToFit(LowBitFormat format, const StoredTensor& matrix);

/// Returns a few formats of each kind that fit the model, and those of the plan, from the widest to the narrowest.
std::vector<LowBitFormat> formatsToShow(const ModuleTree& tree, const Plan& plan);
/// Returns the integer formats among which a search chooses unless it is given others.
std::vector<LowBitFormat> formatsToSearch(const ModuleTree& tree);

/// One way to store a layer, or several that have to go together.
struct LayerOption {
    std::uint64_t bytes;
    double harm;
};

/// Returns the index of an option for each layer, so that the harms add up to the least within `budget` bytes. The
/// result is the best of all that leave a 50,000th of the spare bytes unused for each layer. It is absent if nothing
/// fits.
std::optional<std::vector<std::size_t>> chooseWithinBudget(const std::vector<std::vector<LayerOption>>& layers,
                                                           std::uint64_t budget);

} // namespace halfwise
