#pragma once

#include "core/graph/Trace.h"

namespace halfwise {

/// Adds module boundaries to a trace that has none: a value crosses the boundary of every call between where it is made
/// and where it is used. Weights and constants cross none, since a module reads them in place.
void inferBoundaries(Trace& trace);

} // namespace halfwise
