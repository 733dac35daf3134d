#pragma once

// Writes a plan into a file and reads it back from an export. docs/formats.md says where each format keeps it.

#include "core/checkpoint/Conversion.h"
#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// Returns the plan to save in a file: with its repairs, and with the dtype of each tensor, so that it also applies
/// to a bare checkpoint.
Plan savedForm(const PlanToWrite& given, const ModuleTree& tree);

/// Returns the plan in an export, or nothing for any other checkpoint. Throws if the plan is damaged.
std::optional<Plan> embeddedPlan(const Checkpoint& checkpoint);

/// Returns the plan to start with when a file is opened: an export's embedded plan, or else an empty one. A .pt2 gets
/// an empty one too, since its graph makes the casts. A plan that no longer fits is ignored, and `notes` says why.
Plan startingPlan(const ModuleTree& tree, std::vector<std::string>& notes);

/// Returns the plan with the paths of its repairs and its calibration cut to file names, so that an export reveals no
/// local folders.
Plan withoutLocalPaths(Plan plan);

/// Returns the plan to store in an export. An export of an export is still loaded into the original model, so the
/// earlier export's rules come before the new ones.
Plan planToEmbed(const PlanToWrite& given, const ModuleTree& tree);

/// Returns the metadata that Halfwise adds to an export: the plan, and what else `halfwise.load` needs.
Metadata exportMetadata(const ModuleTree& tree, const Plan& embedded, const std::vector<ExportedTensor>& tensors);

} // namespace halfwise
