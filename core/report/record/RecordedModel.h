#pragma once

// A record keeps the outline of its model, so that it can be shown without the model's file.

#include "core/base/Json.h"
#include "core/plan/ModuleTree.h"

namespace halfwise {

/// Names, classes, dtypes, shapes and ties.
OrderedJson outlineOf(const ModuleTree& tree);

/// Its tensors have no values, and reading one throws. `file` is the record.
std::shared_ptr<const ModuleTree> treeFromOutline(const Json& outline, const Checkpoint& file);

/// Whether measurements of one model's modules can be shown on the other's.
bool haveSameModules(const ModuleTree& a, const ModuleTree& b);

} // namespace halfwise
