#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace halfwise {

static_assert(std::endian::native == std::endian::little, "tensors are used in the byte order of their files");

/// Returns the low `length` bytes of a number in little-endian order. `length` is at most eight.
inline std::string littleEndian(std::uint64_t value, std::size_t length)
{
    return {reinterpret_cast<const char*>(&value), length};
}

/// Reads a little-endian number from up to the first eight bytes.
inline std::uint64_t fromLittleEndian(std::string_view bytes)
{
    std::uint64_t value = 0;
    std::copy_n(bytes.data(), std::min(bytes.size(), sizeof value), reinterpret_cast<char*>(&value));
    return value;
}

} // namespace halfwise
