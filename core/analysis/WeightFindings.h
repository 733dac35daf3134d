#pragma once

#include "core/base/Progress.h"
#include "core/plan/Resolution.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// A `weight_destroyed` for each stored tensor that the resolved plan ruins. Its fix keeps that tensor as stored.
std::vector<Finding> weightFindings(const ModuleTree& tree, const Resolution& resolution, const Progress& progress);

/// The fixes of these findings together, in a few rules.
std::vector<Rule> rulesThatKeep(const std::vector<Finding>& findings);

/// A line for each of the first few, with a line break before it.
std::string listWeightFindings(const std::vector<Finding>& findings);

} // namespace halfwise
