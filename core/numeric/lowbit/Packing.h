#pragma once

// Codes of fewer than eight bits as a stream, lowest bit first, and the small floats of low-bit formats.

#include <cstddef>
#include <cstdint>

namespace halfwise {

/// Returns the bytes that `count` codes take, up to a whole word of `wordBytes`.
constexpr std::size_t packedBytes(std::size_t count, int bits, std::size_t wordBytes = 1)
{
    return (count * static_cast<std::size_t>(bits) + 8 * wordBytes - 1) / (8 * wordBytes) * wordBytes;
}

/// Writes `packedBytes(count, bits)` bytes. Each code must be below 2^bits.
void packCodes(const std::uint8_t* codes, std::size_t count, int bits, std::byte* stream);
/// Reads `packedBytes(count, bits)` bytes.
void unpackCodes(const std::byte* stream, std::size_t count, int bits, std::uint8_t* codes);

/// Returns the value of an E4M3 number, which has NaN and no infinity.
float fromE4M3(std::uint8_t bits);
/// Returns the bits of a value that E4M3 holds exactly.
std::uint8_t bitsOfE4M3(float value);
/// Returns the value of the E2M1 number in the low four bits.
float fromE2M1(std::uint8_t bits);

} // namespace halfwise
