#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

/// Returns the format's name for a dtype, such as "F16". It is empty for a dtype that the format cannot hold.
std::string_view safetensorsName(DType dtype);

/// What a header says of one tensor.
struct Placement {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t begin;
    std::uint64_t end;
};

/// `name` is the file's, for an error. The entries are not yet checked against their sizes, or against each other.
std::vector<Placement> readSafetensorsHeader(std::string_view text, const std::string& name, Metadata& metadata);

} // namespace halfwise
