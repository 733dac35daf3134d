#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The optimiser of an exported training step, which is no part of the plan.
struct SnippetOptimizer {
    bool isSgd = false;
    double learningRate = 1e-3;
};

/// Returns Python that defines `apply_plan(model)` and needs only PyTorch: a few lines for a plan in one dtype, and
/// otherwise the text of runtime.py followed by the plan's tables. An optimiser, or a plan with autocast, master
/// weights or a loss scale, adds `make_training_step`.
std::string pythonSnippet(const ModuleTree& tree, const Plan& plan, std::optional<SnippetOptimizer> optimizer = {});

/// Returns whether the text is a result of `pythonSnippet` that still fits the checksum in its first line.
bool isUneditedSnippet(std::string_view text);

} // namespace halfwise
