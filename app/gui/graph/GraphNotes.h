#pragma once

// The lines of text around the graph.

#include "app/gui/graph/LevelLoader.h"
#include "app/gui/graph/NodeItem.h"

namespace halfwise {

/// Returns rich text that explains the marks which a level has, and no others.
QString legendOf(const DrawnLevel& level, const GraphLook& look);
/// Returns sentences on what a level leaves out and why, or "". `failure` says why the trace could not be read.
QString noteOnLevel(const DrawnLevel& level, const ModelState& modelState, const QString& failure);

} // namespace halfwise
