#pragma once

// Reports as the terminal shows them, whether they are fresh or come from a record.

#include "core/report/training/TrainingReport.h"

namespace halfwise {

struct PrintStyle {
    bool json = false;
    bool all = false; ///< every module and every step
};

// Each returns the exit status that the report calls for.
int printReport(const RunReport& report, PrintStyle style);
int printReport(const TrainingReport& report, PrintStyle style);

} // namespace halfwise
