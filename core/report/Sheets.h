#pragma once

// A report's figures as tables, under the names that its JSON has for them.

#include "core/base/Sheet.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

/// In the order of execution.
Sheet moduleSheet(const RunReport& report);
/// A row for each module, with a column for each power of two.
Sheet exponentSheet(const RunReport& report);
Sheet batchSheet(const RunReport& report);
Sheet stepSheet(const std::vector<const TrainingReport*>& reports);

} // namespace halfwise
