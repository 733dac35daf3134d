#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

/// In the order of DType. The format has no name for the empty ones.
constexpr std::array<std::string_view, kDTypeCount> kSafetensorsDTypes{
    "F16",     "BF16",    "F32",         "F64",         "BOOL",    "I8",      "I16",     "I32",
    "I64",     "U8",      "U16",         "U32",         "U64",     "",        "C64",     "",
    "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "F6_E2M3", "F6_E3M2", "F4"};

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
