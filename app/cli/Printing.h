#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

struct PrintStyle {
    bool json = false;
    bool all = false;       ///< True to print every module, every training step and every finding in full.
    std::string operations; ///< A pattern, as in a plan's rule, for the modules whose operations are printed.
};

/// Prints a finding with its place and its fix, after a label such as "error".
void printFinding(std::FILE* stream, std::string_view label, const Finding& finding);

// Both functions print a report to standard output, and return the exit status that it calls for.
int printReport(RunReport report, const ModuleTree& tree, const Plan& plan, const PrintStyle& style);
int printReport(const TrainingReport& report, const PrintStyle& style);

} // namespace halfwise
