#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

bool isNpz(const FormatInput& input);
/// Reads a NumPy archive. Slashes in the arrays' names become dots, and an array of objects is never unpickled.
Checkpoint readNpz(const FormatInput& input);

} // namespace halfwise
