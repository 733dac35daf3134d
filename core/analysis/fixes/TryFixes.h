#pragma once

#include "core/plan/Resolution.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Adds to each finding of `report` the edits that `informed` proposes for it. `informed` is a run of the same plan
/// that had a reference.
void adoptEdits(RunReport& report, const RunReport& informed);

/// Runs the plan with the proposed edits of all findings, and extends the edits that do not suffice to whole subtrees.
/// Afterwards the report offers only fixes that removed their finding in such a run.
void tryFixes(RunReport& report, const ModuleTree& tree, const Plan& plan,
              const std::function<RunReport(const Plan&)>& run);

} // namespace halfwise
