#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// If the config.json beside a safetensors checkpoint says that compressed-tensors wrote it, puts one encoded `weight`
/// in the place of each layer's codes and scales. A layer that cannot be decoded stays as it is, and gets a note.
void joinCompressedLayers(Checkpoint& checkpoint);

} // namespace halfwise
