#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

/// Returns the name that safetensors has for a dtype, such as "F16", or an empty string if it cannot hold the dtype.
std::string_view safetensorsName(DType dtype);

/// One tensor's entry in a safetensors header, with the byte range of its values.
struct Placement {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t begin;
    std::uint64_t end;
};

/// Parses a safetensors header, and fills `metadata`. The entries' ranges are not yet checked against their shapes or
/// each other. `name` names the file in errors.
std::vector<Placement> readSafetensorsHeader(std::string_view text, const std::string& name, Metadata& metadata);

} // namespace halfwise
