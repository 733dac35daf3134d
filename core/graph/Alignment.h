#pragma once

#include "core/graph/Trace.h"

namespace halfwise {

/// For each item of one list, the position of the matching item in another list, if it has one.
using Counterparts = std::vector<std::optional<std::size_t>>;

/// What two operations must share to match: their operator and source line, or only their operator.
enum class Likeness { OperatorAndLine, Operator };

/// Matches the operations of `from` with those of `to` in order, as a longest common subsequence. This aligns two
/// traces of one module call, which differ by a few inserted casts and clamps.
Counterparts alignOperations(const std::vector<const Operation*>& from, const std::vector<const Operation*>& to,
                             Likeness likeness = Likeness::OperatorAndLine);

} // namespace halfwise
