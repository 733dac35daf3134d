#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace halfwise {

static_assert(std::endian::native == std::endian::little, "tensors are used in the byte order of their files");

/// The low `length` bytes of a number, of at most eight.
inline std::string littleEndian(std::uint64_t value, std::size_t length)
{
    return {reinterpret_cast<const char*>(&value), length};
}

/// The low 64 bits of a number.
inline std::uint64_t fromLittleEndian(std::string_view bytes)
{
    std::uint64_t value = 0;
    std::copy_n(bytes.data(), std::min(bytes.size(), sizeof value), reinterpret_cast<char*>(&value));
    return value;
}

} // namespace halfwise
