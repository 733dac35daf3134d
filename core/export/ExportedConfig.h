#pragma once

// What an export changes in a model's JSON configuration. The text is edited, since Python writes numbers such as
// Infinity that a JSON parser refuses.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

std::string withDType(std::string_view config, DType dtype);

/// With this name in "transformers_weights", if the configuration has that entry.
std::string withWeightsName(std::string_view config, const std::string& name);

/// With the last name of each absolute path in its place, or for a path into the hub's cache the repository's id.
std::string withoutLocalPaths(std::string_view config);

/// The same for a file that is a configuration. Any other stays as it is.
SideFile withoutLocalPaths(SideFile file);

SideFile sideFileOf(std::string name, std::string text);

} // namespace halfwise
