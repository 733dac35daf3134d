#pragma once

// The data flow of a model as it travels from a server: the calls and operations of the first batch in the stored
// dtypes, with their lines of code. It has no tensor's values and no operator's other arguments.

#include "core/base/Json.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

struct Graph;

OrderedJson traceOutlineOf(const Graph& graph);

/// Returns a graph that links under the empty plan, and cannot run. Throws if the outline is not of this tree.
std::shared_ptr<const Graph> graphFromOutline(const Json& outline, std::shared_ptr<const ModuleTree> tree);

} // namespace halfwise
