#pragma once

// GGUF, the format of llama.cpp and ggml.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

bool isGguf(const FormatInput& input);
/// Reads a file, or all files of the split model that it is a part of.
Checkpoint readGguf(const FormatInput& input);

/// Returns the name of the first file of a split model, given that of any. Any other name is returned as it is.
std::string firstGgufPartOf(const std::string& fileName);

} // namespace halfwise
