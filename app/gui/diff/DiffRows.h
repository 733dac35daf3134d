#pragma once

#include "app/gui/widgets/ModuleTable.h"
#include "core/diff/CheckpointDiff.h"

namespace halfwise {

/// Returns the headings of the table of changes, after that of the modules' names.
std::vector<TableModel::Heading> diffHeadings();
/// Returns a row for each module of the open model that owns a compared tensor, the worst first.
std::vector<ModuleTable::Row> diffRowsOf(const CheckpointDiff& diff, const ModuleTree& tree);

} // namespace halfwise
