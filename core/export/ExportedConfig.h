#pragma once

// Edits a model's JSON configuration for an export. The edits work on the text, since Python writes numbers such as
// Infinity that a JSON parser refuses.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Returns a model's JSON configuration with its "dtype" and "torch_dtype" entries set to `dtype`.
std::string withDType(std::string_view config, DType dtype);

/// Returns a model's JSON configuration with "transformers_weights" set to `name`, if it has that entry.
std::string withWeightsName(std::string_view config, const std::string& name);

/// Returns a model's JSON configuration with each absolute path cut to its last component, or to the hub id for a path
/// in the Hugging Face cache.
std::string withoutLocalPaths(std::string_view config);

/// Returns a configuration file with its absolute paths shortened. Any other file is returned unchanged.
SideFile withoutLocalPaths(SideFile file);

SideFile sideFileOf(std::string name, std::string text);

} // namespace halfwise
