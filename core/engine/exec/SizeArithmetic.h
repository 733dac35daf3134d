#pragma once

#include "core/engine/exec/Operands.h"

namespace halfwise {

using SizeFunction = std::function<c10::IValue(const Values&)>;

/// Python's arithmetic on the numbers in a graph, such as sizes that depend on the data. Empty for an unknown name.
SizeFunction sizeFunction(std::string_view name);

} // namespace halfwise
