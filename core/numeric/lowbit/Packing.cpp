#include "core/numeric/lowbit/Packing.h"

#include "core/numeric/lowbit/Codes-inl.h"

#include <algorithm>
#include <bit>

namespace halfwise {
namespace {

static_assert(std::endian::native == std::endian::little);

// Eight codes, a byte each, make one word. Three steps join neighbours: to pairs, to fours, and to all eight.
constexpr std::array<std::uint64_t, 3> kLowerHalves{0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0x00000000FFFFFFFF};

template <unsigned kBits>
std::uint64_t joined(std::uint64_t word)
{
    for (unsigned step = 0; step < kLowerHalves.size(); ++step)
        word = (word & kLowerHalves[step]) | (word & ~kLowerHalves[step]) >> ((8 - kBits) << step);
    return word;
}

template <unsigned kBits>
std::uint64_t parted(std::uint64_t word)
{
    for (unsigned step = kLowerHalves.size(); step-- > 0;) {
        const std::uint64_t starts = kLowerHalves[step] & ~(kLowerHalves[step] << 1U);
        const std::uint64_t lower = starts * ((std::uint64_t{1} << (kBits << step)) - 1);
        word = (word & lower) | (word & ~lower) << ((8 - kBits) << step);
    }
    return word;
}

/// Turns each `kFrom` bytes into `kTo` bytes. The last word may be short on both sides.
template <std::size_t kFrom, std::size_t kTo, std::uint64_t (*change)(std::uint64_t)>
void changeWords(const void* source, std::size_t sourceBytes, void* destination, std::size_t destinationBytes)
{
    const auto changeWord = [&](std::size_t index, std::size_t read, std::size_t written) {
        std::uint64_t word = 0;
        std::memcpy(&word, static_cast<const std::byte*>(source) + index * kFrom, read);
        word = change(word);
        std::memcpy(static_cast<std::byte*>(destination) + index * kTo, &word, written);
    };
    const std::size_t whole = std::min(sourceBytes / kFrom, destinationBytes / kTo);
    for (std::size_t index = 0; index < whole; ++index)
        changeWord(index, kFrom, kTo);
    if (whole * kTo < destinationBytes)
        changeWord(whole, sourceBytes - whole * kFrom, destinationBytes - whole * kTo);
}

using ChangeWords = void (*)(const void*, std::size_t, void*, std::size_t);

/// The functions that pack and unpack, for each number of bits from 1 on.
template <unsigned... kIndex>
constexpr auto packersFor(std::integer_sequence<unsigned, kIndex...> /*indices*/)
{
    return std::array{std::pair<ChangeWords, ChangeWords>{changeWords<8, kIndex + 1, joined<kIndex + 1>>,
                                                          changeWords<kIndex + 1, 8, parted<kIndex + 1>>}...};
}

constexpr auto kPackers = packersFor(std::make_integer_sequence<unsigned, 8>());

} // namespace

void packCodes(const std::uint8_t* codes, std::size_t count, int bits, std::byte* stream)
{
    kPackers.at(static_cast<std::size_t>(bits - 1)).first(codes, count, stream, packedBytes(count, bits));
}

void unpackCodes(const std::byte* stream, std::size_t count, int bits, std::uint8_t* codes)
{
    kPackers.at(static_cast<std::size_t>(bits - 1)).second(stream, packedBytes(count, bits), codes, count);
}

float fromE4M3(std::uint8_t bits)
{
    return (bits & 0x7FU) == 0x7FU ? NAN : HWY_NAMESPACE::smallFloatOfBits<4, 3>(bits);
}

std::uint8_t bitsOfE4M3(float value)
{
    return static_cast<std::uint8_t>(HWY_NAMESPACE::bitsOfSmallFloat<4, 3>(value));
}

float fromE2M1(std::uint8_t bits)
{
    return HWY_NAMESPACE::smallFloatOfBits<2, 1>(bits);
}

} // namespace halfwise
