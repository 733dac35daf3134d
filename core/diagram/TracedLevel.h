#pragma once

#include "core/diagram/Diagram.h"

namespace halfwise {

/// Returns the diagram of the call that `RunMarks::callToShow` chooses, with nothing folded. It leaves out the
/// operations that only reshape or cast a value, that compute nothing from the level's inputs, or whose results go
/// nowhere.
Diagram tracedLevel(const ModelFlow& flow, std::size_t level, const RunMarks& marks);

/// Merges each node into the one that `groups` names, which is itself or an earlier one, or removes it if none is
/// named. Of several edges between two nodes one stays: one on the lit path if any is, and of those the one with the
/// least headroom.
void mergeNodes(Diagram& diagram, const std::vector<std::optional<std::size_t>>& groups);

} // namespace halfwise
