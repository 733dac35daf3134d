#pragma once

#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// What a training step needs beyond the plan.
struct SnippetOptimizer {
    bool isSgd = false;
    double learningRate = 1e-3;
};

/// Python that defines `apply_plan(model)` with nothing but PyTorch. It holds only the parts that this plan needs.
/// With an optimiser, or for a plan with autocast, master weights or a loss scale, it adds `make_training_step`.
std::string pythonSnippet(const ModuleTree& tree, const PlanToWrite& plan,
                          std::optional<SnippetOptimizer> optimizer = {});

/// Whether the text is what `pythonSnippet` gave, by the checksum in its first line.
bool isUneditedSnippet(std::string_view text);

} // namespace halfwise
