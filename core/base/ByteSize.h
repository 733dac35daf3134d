#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace halfwise {

/// Reads a size as people type it: "500MB", "1.5 GiB", "2g" or "4096". Absent for anything else.
std::optional<std::uint64_t> parseByteSize(std::string_view text);

} // namespace halfwise
