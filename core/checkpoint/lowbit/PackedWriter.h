#pragma once

#include "core/checkpoint/safetensors/Safetensors.h"

namespace halfwise {

/// Returns the entries in which compressed-tensors stores an exported tensor that has a quantisation. They refer to
/// both arguments. Written in their order, they read the weight once.
std::vector<SafetensorsEntry> packedEntriesOf(const ExportedTensor& tensor, Conversion& conversion);

} // namespace halfwise
