#pragma once

// A record keeps the outline of its model, so that it can be shown without the model's file.

#include "core/base/Json.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// Returns a model's outline: its modules and tensors with their names, classes, dtypes, shapes and ties, but no
/// values.
OrderedJson outlineOf(const ModuleTree& tree);

/// Rebuilds a module tree from the outline in the record `file`. Its tensors have no values, and reading one throws.
std::shared_ptr<const ModuleTree> treeFromOutline(const Json& outline, const Checkpoint& file);

/// Returns true if two models have the same module paths and classes, so that measurements of one can be shown on the
/// other.
bool haveSameModules(const ModuleTree& a, const ModuleTree& b);

} // namespace halfwise
