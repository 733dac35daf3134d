#pragma once

// The plan inside an export. docs/formats.md says where each format keeps it.

#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// Absent unless the file is an export. Throws if its plan is damaged.
std::optional<Plan> embeddedPlan(const Checkpoint& checkpoint);

/// The plan that an export reopens with. It is empty for any other file, and for a .pt2, whose graph already makes the
/// plan's casts. A plan that no longer describes the file is passed over, and `notes` hears why.
Plan startingPlan(const ModuleTree& tree, std::vector<std::string>& notes);

/// With the name of each repair's file in the place of its path, which is no business of whoever gets the export.
Plan withoutLocalPaths(Plan plan);

/// The plan as it is saved. An export of an export is still loaded into the original model, so it keeps the earlier
/// rules before its own.
Plan planToEmbed(const PlanToWrite& given, const ModuleTree& tree);

/// Halfwise's own keys: the plan, and what else halfwise.load needs.
Metadata exportMetadata(const ModuleTree& tree, const Plan& embedded, const std::vector<ExportedTensor>& tensors);

} // namespace halfwise
