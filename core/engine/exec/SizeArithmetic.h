#pragma once

#include "core/engine/exec/Operands.h"

namespace halfwise {

using SizeFunction = std::function<c10::IValue(const Values&)>;

/// Returns the implementation of a Python operator on the plain numbers in a graph, such as sizes, or null for an
/// unknown name.
SizeFunction sizeFunction(std::string_view name);

} // namespace halfwise
