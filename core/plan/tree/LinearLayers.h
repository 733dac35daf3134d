#pragma once

// The layers that a low-bit format can reach.

#include "core/checkpoint/lowbit/Quantisation.h"
#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

struct LinearLayer {
    std::string path; ///< The module's path in the model, which the keys of a bare checkpoint may spell otherwise.
    /// The index of its weight in the tree. Absent if no format can reach that, as when it is tied to an embedding.
    std::optional<std::size_t> weight;
};

/// The quantisation of each weight that has a format, by its index in the tree.
using Quantisations = std::map<std::size_t, Quantisation>;

/// Returns every torch.nn.Linear of the model, in tree order. For a bare checkpoint they are those that were saved with
/// the plan, and so may be none.
std::vector<LinearLayer> linearLayersOf(const ModuleTree& tree, const SavedResolution& saved = {});

/// Returns the weights in groups: those of sibling layers that vLLM joins into one matrix, and each other by itself.
std::vector<std::vector<std::size_t>> joinedWeights(const ModuleTree& tree, const std::vector<std::size_t>& weights);

/// Returns how each weight gets its codes. Throws a bad-input error if a format's groups do not divide a width.
Quantisations quantisationsOf(const ModuleTree& tree, const std::map<std::size_t, LowBitFormat>& formats,
                              const std::vector<DType>& dtypes, const Plan& plan);

/// Throws the error for a rule with a format that reaches these tensors and no linear layer.
[[noreturn]] void refuseFormatRule(const Rule& rule, const std::vector<std::size_t>& tensors, const ModuleTree& tree);

} // namespace halfwise
