#pragma once

// A report's figures as tables for CSV export. The columns have the names of the report's JSON keys.

#include "core/base/Sheet.h"
#include "core/report/record/Record.h"

namespace halfwise {

/// Returns a row of ranges, counts and errors for each module, in the order of execution.
Sheet moduleSheet(const RunReport& report);
/// Returns each module's histogram of exponents as a row, with a column for each power of two.
Sheet exponentSheet(const RunReport& report);
Sheet batchSheet(const RunReport& report);
Sheet stepSheet(const std::vector<const TrainingReport*>& reports);
/// Returns a row with the peak and the headroom for each module and stretch of steps.
Sheet rangeSheet(const Record::Ranges& ranges, const ModuleTree& tree);

} // namespace halfwise
