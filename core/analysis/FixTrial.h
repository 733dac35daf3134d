#pragma once

#include "core/plan/Resolution.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Adds what a better informed run of the same plan proposes for the same findings.
void adoptEdits(RunReport& report, const RunReport& informed);

/// Runs the plan with the proposed edits of all findings, and widens those that do not suffice. Afterwards the report
/// offers only fixes that removed their finding in such a run.
void tryFixes(RunReport& report, const ModuleTree& tree, const Plan& plan,
              const std::function<RunReport(const Plan&)>& run);

} // namespace halfwise
