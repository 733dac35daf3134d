#pragma once

#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"
#include "core/plan/training/OptimizerSettings.h"

namespace halfwise {

/// Returns Python that defines `apply_plan(model)` and needs only PyTorch: a few lines for a plan in one dtype, and
/// otherwise the text of runtime.py followed by the plan's tables. An optimiser, or a plan with autocast, master
/// weights or a loss scale, adds `make_training_step`.
std::string pythonSnippet(const ModuleTree& tree, const PlanToWrite& plan,
                          std::optional<OptimizerSettings> optimizer = {});

/// Returns the module in which an exported folder carries its plan: the text of runtime.py, the plan's rules, and the
/// loaders for the Auto classes of transformers. `runsOwnCode` is false for a model that was built without its own
/// code.
std::string folderSnippet(const ModuleTree& tree, const PlanToWrite& plan, bool runsOwnCode);

/// Returns whether the text is a result of `pythonSnippet` that still fits the checksum in its first line.
bool isUneditedSnippet(std::string_view text);

} // namespace halfwise
