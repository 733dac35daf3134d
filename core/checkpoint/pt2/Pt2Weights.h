#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

bool isPt2(const FormatInput& input);

/// Reads a .pt2 file from any version of torch.export. If its graph cannot be run, the checkpoint has only the weights,
/// and its first note says why.
Checkpoint readPt2(const FormatInput& input);

} // namespace halfwise
