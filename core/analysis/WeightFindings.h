#pragma once

#include "core/base/Progress.h"
#include "core/plan/Resolution.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Returns a `weight_destroyed` finding for each stored tensor that the plan's cast ruins, with a fix that keeps it as
/// stored.
std::vector<Finding> weightFindings(const ModuleTree& tree, const Resolution& resolution, const Progress& progress);

/// Returns the fixes of these findings together, in as few rules as possible.
std::vector<Rule> combinedFix(const std::vector<Finding>& findings);

/// Returns the messages of the first few findings, each after a line break.
std::string listWeightFindings(const std::vector<Finding>& findings);

} // namespace halfwise
