#pragma once

#include "core/plan/ModuleTree.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

struct PrintStyle {
    bool json = false;
    bool all = false;       ///< every module and every step
    std::string operations; ///< a match of the modules whose operations are listed
};

/// Each returns the exit status.
int printReport(RunReport report, const ModuleTree& tree, const PrintStyle& style);
int printReport(const TrainingReport& report, const PrintStyle& style);

} // namespace halfwise
