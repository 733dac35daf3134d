#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace halfwise {

/// Parses a size as people type it: "500MB", "1.5 GiB", "2g" or "4096". Returns nothing for any other text.
std::optional<std::uint64_t> parseByteSize(std::string_view text);

} // namespace halfwise
