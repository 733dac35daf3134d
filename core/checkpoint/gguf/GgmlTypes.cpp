#include "core/checkpoint/gguf/GgmlTypes.h"

#include "core/numeric/FloatBits.h"
#include "core/numeric/lowbit/Packing.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace ggml {
namespace {

using Byte = std::uint8_t;
template <std::size_t kCount>
using Codes = std::array<Byte, kCount>;

float halfAt(const Byte* bytes)
{
    return fromFp16(static_cast<std::uint16_t>(bytes[0] | bytes[1] << 8U));
}

/// Unpacks codes as ggml lays them out for SIMD: a run of `kRun` bytes gives the lowest bits of each byte first, then
/// the next bits of each, and so on. Then the next run follows.
template <unsigned kBits, std::size_t kRun, std::size_t kCount>
Codes<kCount> planes(const Byte* bytes)
{
    constexpr std::size_t kPerByte = 8 / kBits;
    Codes<kCount> codes; // NOLINT: every element is written
    for (std::size_t plane = 0; plane < kCount / kRun; ++plane) {
        for (std::size_t i = 0; i < kRun; ++i)
            codes[plane * kRun + i] =
                (bytes[plane / kPerByte * kRun + i] >> (plane % kPerByte * kBits)) & ((1U << kBits) - 1);
    }
    return codes;
}

/// Puts `high` above the `lowBits` of each code.
template <std::size_t kCount>
Codes<kCount> joined(Codes<kCount> codes, unsigned lowBits, const Codes<kCount>& high)
{
    for (std::size_t i = 0; i < kCount; ++i)
        codes[i] = static_cast<Byte>(codes[i] | high[i] << lowBits);
    return codes;
}

/// The values of a group are `scale` × (code - `zero`) + `shift`.
struct Group {
    float scale;
    int zero = 0;
    float shift = -0.F; // the one number whose addition changes no other
};

template <std::size_t kGroup, std::size_t kCount, class GroupAt>
void scaleGroups(const Codes<kCount>& codes, float* values, const GroupAt& groupAt)
{
    for (std::size_t index = 0; index < kCount / kGroup; ++index) {
        const Group group = groupAt(index);
#pragma omp simd
        for (std::size_t i = index * kGroup; i < (index + 1) * kGroup; ++i)
            values[i] = group.scale * static_cast<float>(codes[i] - group.zero) + group.shift;
    }
}

template <std::size_t kCount>
void scaleAll(const Codes<kCount>& codes, Group group, float* values)
{
    scaleGroups<kCount>(codes, values, [group](std::size_t /*index*/) { return group; });
}

using Levels = std::array<float, 16>;

template <std::size_t kGroup, std::size_t kCount, class ScaleAt>
void scaleLevels(const Codes<kCount>& codes, const Levels& levels, float* values, const ScaleAt& scaleAt)
{
    for (std::size_t index = 0; index < kCount / kGroup; ++index) {
        const float scale = scaleAt(index);
        for (std::size_t i = index * kGroup; i < (index + 1) * kGroup; ++i)
            values[i] = scale * levels[codes[i]];
    }
}

template <std::size_t kCount>
void scaleSignedBytes(const Byte* bytes, float scale, float* values)
{
#pragma omp simd
    for (std::size_t i = 0; i < kCount; ++i)
        values[i] = scale * static_cast<float>(static_cast<std::int8_t>(bytes[i]));
}

void q1Type0(const Byte* block, float* values)
{
    const float scale = halfAt(block);
    scaleLevels<128>(planes<1, 1, 128>(block + 2), {-1, 1}, values, [&](std::size_t /*index*/) { return scale; });
}

void q4Type0(const Byte* block, float* values)
{
    scaleAll(planes<4, 16, 32>(block + 2), {halfAt(block), 8}, values);
}

void q4Type1(const Byte* block, float* values)
{
    scaleAll(planes<4, 16, 32>(block + 4), {halfAt(block), 0, halfAt(block + 2)}, values);
}

/// Returns 32 codes whose fifth bits are in four bytes before the rest.
Codes<32> fiveBitCodes(const Byte* bytes)
{
    Codes<32> fifths; // NOLINT: every element is written
    unpackCodes(reinterpret_cast<const std::byte*>(bytes), fifths.size(), 1, fifths.data());
    return joined(planes<4, 16, 32>(bytes + 4), 4, fifths);
}

void q5Type0(const Byte* block, float* values)
{
    scaleAll(fiveBitCodes(block + 2), {halfAt(block), 16}, values);
}

void q5Type1(const Byte* block, float* values)
{
    scaleAll(fiveBitCodes(block + 4), {halfAt(block), 0, halfAt(block + 2)}, values);
}

void q8Type0(const Byte* block, float* values)
{
    scaleSignedBytes<32>(block + 2, halfAt(block), values);
}

/// The second half-precision number is the block's sum, which only kernels use.
void q8Type1(const Byte* block, float* values)
{
    scaleSignedBytes<32>(block + 4, halfAt(block), values);
}

// In the K types, a block has 256 values in groups, and the groups' scales are codes with a scale of their own.

void q2K(const Byte* block, float* values)
{
    const float scale = halfAt(block + 80);
    const float shift = -halfAt(block + 82);
    scaleGroups<16>(planes<2, 32, 256>(block + 16), values, [&](std::size_t group) {
        return Group{scale * static_cast<float>(block[group] & 15U), 0, shift * static_cast<float>(block[group] >> 4U)};
    });
}

void q3K(const Byte* block, float* values)
{
    const float scale = halfAt(block + 108);
    const Codes<16> scales = joined(planes<4, 8, 16>(block + 96), 4, planes<2, 4, 16>(block + 104));
    scaleGroups<16>(joined(planes<2, 32, 256>(block + 32), 2, planes<1, 32, 256>(block)), values,
                    [&](std::size_t group) {
                        return Group{scale * static_cast<float>(scales[group] - 32), 4};
                    });
}

/// Twelve bytes hold a scale and a shift of six bits for each of eight groups. Those of the first four groups are the
/// low bits of the first eight bytes, whose top bits complete the nibbles of the last four bytes.
void scaleBySixBits(const Byte* block, const Codes<256>& codes, float* values)
{
    const float scale = halfAt(block);
    const float shift = -halfAt(block + 2);
    const auto sixBits = [packed = block + 4](std::size_t group, std::size_t which) {
        const unsigned own = packed[4 * which + group % 4];
        return static_cast<float>(group < 4 ? own & 63U : (packed[4 + group] >> (4 * which) & 15U) | own >> 6U << 4U);
    };
    scaleGroups<32>(codes, values, [&](std::size_t group) {
        return Group{scale * sixBits(group, 0), 0, shift * sixBits(group, 1)};
    });
}

void q4K(const Byte* block, float* values)
{
    scaleBySixBits(block, planes<4, 32, 256>(block + 16), values);
}

void q5K(const Byte* block, float* values)
{
    scaleBySixBits(block, joined(planes<4, 32, 256>(block + 48), 4, planes<1, 32, 256>(block + 16)), values);
}

void q6K(const Byte* block, float* values)
{
    const float scale = halfAt(block + 208);
    scaleGroups<16>(joined(planes<4, 64, 256>(block), 4, planes<2, 32, 256>(block + 128)), values,
                    [&](std::size_t group) {
                        return Group{scale * static_cast<float>(static_cast<std::int8_t>(block[192 + group])), 32};
                    });
}

void q8K(const Byte* block, float* values)
{
    float scale = 0;
    std::memcpy(&scale, block, sizeof scale);
    scaleSignedBytes<256>(block + 4, scale, values);
}

constexpr Levels kNonLinearLevels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

void iq4Nl(const Byte* block, float* values)
{
    scaleLevels<32>(planes<4, 16, 32>(block + 2), kNonLinearLevels, values,
                    [&](std::size_t /*index*/) { return halfAt(block); });
}

void iq4Xs(const Byte* block, float* values)
{
    const float scale = halfAt(block);
    const Codes<8> scales = joined(planes<4, 1, 8>(block + 4), 4, planes<2, 1, 8>(block + 2));
    scaleLevels<32>(planes<4, 16, 256>(block + 8), kNonLinearLevels, values,
                    [&](std::size_t group) { return scale * static_cast<float>(scales[group] - 32); });
}

/// A byte is a fraction of 256 whose digits in base 3 are the codes. Each run of bytes gives all first digits first.
void tq1Type0(const Byte* block, float* values)
{
    Codes<256> codes; // NOLINT: every element is written
    Byte* next = codes.data();
    const auto takeDigits = [&next](const Byte* run, std::size_t length, int digits) {
        for (unsigned power = 1; digits-- > 0; power *= 3) {
            for (std::size_t i = 0; i < length; ++i)
                *next++ = static_cast<Byte>(run[i] * power % 256 * 3 / 256);
        }
    };
    takeDigits(block, 32, 5);
    takeDigits(block + 32, 16, 5);
    takeDigits(block + 48, 4, 4);
    scaleAll(codes, {halfAt(block + 52), 1}, values);
}

void tq2Type0(const Byte* block, float* values)
{
    scaleAll(planes<2, 32, 256>(block), {halfAt(block + 64), 1}, values);
}

/// ggml doubles the E2M1 numbers and halves their scales, so the largest power of 2 stays finite.
const Levels& doubledE2M1()
{
    static const Levels levels = [] {
        Levels all{};
        for (std::size_t code = 0; code < all.size(); ++code)
            all[code] = 2 * fromE2M1(static_cast<Byte>(code));
        return all;
    }();
    return levels;
}

void mxfp4(const Byte* block, float* values)
{
    scaleLevels<32>(planes<4, 16, 32>(block + 1), doubledE2M1(), values,
                    [&](std::size_t /*index*/) { return std::ldexp(1.F, block[0] - 128); });
}

/// The scales have no sign, and ggml reads E4M3's NaN as zero.
void nvfp4(const Byte* block, float* values)
{
    scaleLevels<16>(planes<4, 8, 64>(block + 4), doubledE2M1(), values,
                    [&](std::size_t group) { return block[group] == 0x7F ? 0 : fromE4M3(block[group] & 0x7FU) / 2; });
}

constexpr std::array kTypes{
    GgmlType{0, "fp32", 1, 4},
    GgmlType{1, "fp16", 1, 2},
    GgmlType{2, "q4_0", 32, 18, q4Type0},
    GgmlType{3, "q4_1", 32, 20, q4Type1},
    GgmlType{6, "q5_0", 32, 22, q5Type0},
    GgmlType{7, "q5_1", 32, 24, q5Type1},
    GgmlType{8, "q8_0", 32, 34, q8Type0},
    GgmlType{9, "q8_1", 32, 36, q8Type1},
    GgmlType{10, "q2_k", 256, 84, q2K},
    GgmlType{11, "q3_k", 256, 110, q3K},
    GgmlType{12, "q4_k", 256, 144, q4K},
    GgmlType{13, "q5_k", 256, 176, q5K},
    GgmlType{14, "q6_k", 256, 210, q6K},
    GgmlType{15, "q8_k", 256, 292, q8K},
    GgmlType{16, "iq2_xxs", 256, 66},
    GgmlType{17, "iq2_xs", 256, 74},
    GgmlType{18, "iq3_xxs", 256, 98},
    GgmlType{19, "iq1_s", 256, 50},
    GgmlType{20, "iq4_nl", 32, 18, iq4Nl},
    GgmlType{21, "iq3_s", 256, 110},
    GgmlType{22, "iq2_s", 256, 82},
    GgmlType{23, "iq4_xs", 256, 136, iq4Xs},
    GgmlType{24, "int8", 1, 1},
    GgmlType{25, "int16", 1, 2},
    GgmlType{26, "int32", 1, 4},
    GgmlType{27, "int64", 1, 8},
    GgmlType{28, "fp64", 1, 8},
    GgmlType{29, "iq1_m", 256, 56},
    GgmlType{30, "bf16", 1, 2},
    GgmlType{34, "tq1_0", 256, 54, tq1Type0},
    GgmlType{35, "tq2_0", 256, 66, tq2Type0},
    GgmlType{39, "mxfp4", 32, 17, mxfp4},
    GgmlType{40, "nvfp4", 64, 36, nvfp4},
    GgmlType{41, "q1_0", 128, 18, q1Type0},
};

} // namespace
} // namespace ggml

const GgmlType* ggmlTypeWithId(std::uint32_t id)
{
    const auto* type = std::ranges::find(ggml::kTypes, id, &GgmlType::id);
    return type == ggml::kTypes.end() ? nullptr : type;
}

} // namespace halfwise
