#pragma once

// The weights of an ONNX model: its initialisers and large constants, in the file or in external data beside it.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Protocol buffers have no signature, so this goes by how the message of a model begins.
bool isOnnx(const FormatInput& input);
Checkpoint readOnnx(const FormatInput& input);

} // namespace halfwise
