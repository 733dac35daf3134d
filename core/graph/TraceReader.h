#pragma once

#include "core/checkpoint/pt2/Pt2Archive.h"
#include "core/graph/Trace.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Reads one of a capture's traces, in which each node names its module call and the boundaries are marked.
Trace readCapturedTrace(const Pt2Archive& archive, const ModuleTree& tree, const Json& description);

/// Reads a plain torch.export program as a trace. Module calls are inferred from the nodes' module stacks, and
/// boundaries from the flow of values.
Trace readPlainTrace(const Pt2Archive& archive, const ModuleTree& tree);

} // namespace halfwise
