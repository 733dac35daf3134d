#include "core/checkpoint/encoded/Numbers.h"

#include "core/numeric/Convert.h"
#include "core/numeric/FloatBits.h"
#include "core/numeric/lowbit/Packing.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

using ByteTable = std::array<float, 256>;

/// The "fnuz" floats have one NaN in the place of negative zero, no infinity, and a bias that is larger by one.
float fromFnuz(unsigned bits, int mantissaBits)
{
    if (bits == 0x80)
        return NAN;
    const int exponent = static_cast<int>((bits & 0x7FU) >> mantissaBits);
    const unsigned mantissa = (bits & ((1U << mantissaBits) - 1)) | (exponent > 0 ? 1U << mantissaBits : 0);
    const int bias = 1 << (6 - mantissaBits);
    const float size = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissaBits);
    return bits > 0x80 ? -size : size;
}

float fromByteFloat(DType dtype, unsigned bits)
{
    switch (dtype) {
    case DType::Fp8E4M3: return fromE4M3(static_cast<std::uint8_t>(bits));
    case DType::Fp8E5M2: return fromFp16(static_cast<std::uint16_t>(bits << 8U));
    case DType::Fp8E4M3Fnuz: return fromFnuz(bits, 3);
    case DType::Fp8E5M2Fnuz: return fromFnuz(bits, 2);
    case DType::Fp8E8M0: return bits == 0xFF ? NAN : std::ldexp(1.F, static_cast<int>(bits) - 127);
    default: return fromE2M1(static_cast<std::uint8_t>(bits));
    }
}

const ByteTable& tableOfMinifloat(DType dtype)
{
    static const PerDType<ByteTable> tables = [] {
        PerDType<ByteTable> all{};
        for (const DTypeInfo& row : kDTypes) {
            for (unsigned bits = 0; row.family == DTypeFamily::Minifloat && bits < all[row.dtype].size(); ++bits)
                all[row.dtype][bits] = fromByteFloat(row.dtype, bits);
        }
        return all;
    }();
    return tables[dtype];
}

template <class Stored, class Real>
void castEach(const std::byte* values, std::size_t count, Real* widened)
{
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) {
        Stored value;
        std::memcpy(&value, values + i * sizeof value, sizeof value);
        widened[i] = static_cast<Real>(value);
    }
}

template <class Real>
void widenHalves(DType dtype, const std::byte* values, std::size_t count, Real* widened)
{
    if constexpr (!std::is_same_v<Real, long double>) {
        convertValues(dtype, values, std::is_same_v<Real, float> ? DType::Fp32 : DType::Fp64, widened, count);
        return;
    }
    std::array<float, 1024> floats; // NOLINT: it is written before it is read
    for (std::size_t done = 0; done < count; done += floats.size()) {
        const std::size_t length = std::min(floats.size(), count - done);
        convertValues(dtype, values + 2 * done, DType::Fp32, floats.data(), length);
        castEach<float>(reinterpret_cast<const std::byte*>(floats.data()), length, widened + done);
    }
}

void numbersOfCodes(const Numbers& layout, const std::uint8_t* codes, std::size_t count, float* numbers)
{
    if (layout.code == Numbers::Code::E2M1)
        return widenValues(DType::Fp4, reinterpret_cast<const std::byte*>(codes), count, numbers);
    const int offset = layout.code == Numbers::Code::Unsigned ? 0 : 1 << (layout.bits - 1);
    const int sign = layout.code == Numbers::Code::TwosComplement ? offset : 0;
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i)
        numbers[i] = static_cast<float>((codes[i] ^ sign) - offset);
}

std::uint8_t codeDownColumn(const Numbers& layout, std::uint64_t row, std::uint64_t column)
{
    const auto byteAt = [&](std::uint64_t bit) {
        return std::to_integer<unsigned>(layout.data.bytes[(bit / 32 * layout.rowLength + column) * 4 + bit % 32 / 8]);
    };
    const auto bits = static_cast<unsigned>(layout.bits);
    const std::uint64_t first = row * bits;
    return static_cast<std::uint8_t>(((byteAt(first) | byteAt(first + bits - 1) << 8U) >> (first % 8)) &
                                     ((1U << bits) - 1));
}

} // namespace

bool canWiden(DType dtype)
{
    return bitWidth(dtype) >= 8 && familyOf(dtype) != DTypeFamily::Complex;
}

template <class Real>
void widenValues(DType dtype, const std::byte* values, std::size_t count, Real* widened)
{
    switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return castEach<std::uint8_t>(values, count, widened);
    case DType::UInt16: return castEach<std::uint16_t>(values, count, widened);
    case DType::UInt32: return castEach<std::uint32_t>(values, count, widened);
    case DType::UInt64: return castEach<std::uint64_t>(values, count, widened);
    case DType::Int8: return castEach<std::int8_t>(values, count, widened);
    case DType::Int16: return castEach<std::int16_t>(values, count, widened);
    case DType::Int32: return castEach<std::int32_t>(values, count, widened);
    case DType::Int64: return castEach<std::int64_t>(values, count, widened);
    case DType::Fp32: return castEach<float>(values, count, widened);
    case DType::Fp64: return castEach<double>(values, count, widened);
    case DType::Fp16:
    case DType::Bf16: return widenHalves(dtype, values, count, widened);
    default:
        const ByteTable& table = tableOfMinifloat(dtype);
        for (std::size_t i = 0; i < count; ++i)
            widened[i] = table[std::to_integer<std::size_t>(values[i])];
    }
}

template void widenValues(DType, const std::byte*, std::size_t, float*);
template void widenValues(DType, const std::byte*, std::size_t, double*);
template void widenValues(DType, const std::byte*, std::size_t, long double*);

TensorData contiguous(const TensorData& data)
{
    data.verify();
    if (!data.decode && data.isRowMajor())
        return data;
    return TensorData::decoded([&](const ByteSink& consume) { data.read(consume); }, data.dtype, data.shape, {})
        .inMemory();
}

bool Numbers::holds(std::uint64_t count) const
{
    if (bits == 0)
        return canWiden(data.dtype) && data.count() == count;
    if (bits < 0 || bits > 8)
        return false;
    if (rowLength == 0)
        return !packsColumns && data.byteCount() == packedBytes(count, bits);
    const std::uint64_t rows = count / rowLength;
    if (count % rowLength != 0)
        return false;
    if (packsColumns)
        return data.byteCount() == packedBytes(rows, bits, 4) * rowLength;
    return rowBytes >= packedBytes(rowLength, bits) && data.byteCount() % rowBytes == 0 &&
           data.byteCount() / rowBytes == rows;
}

void Numbers::read(std::uint64_t first, std::size_t count, float* numbers) const
{
    if (bits == 0)
        return widenValues(data.dtype, data.bytes.data() + first * byteWidth(data.dtype), count, numbers);
    constexpr std::size_t kLongestRun = 4096;
    std::array<std::uint8_t, kLongestRun + 8> codes; // NOLINT: it is written before it is read
    for (std::size_t done = 0, length = 0; done < count; done += length) {
        const std::uint64_t row = rowLength > 0 ? (first + done) / rowLength : 0;
        const std::uint64_t column = first + done - row * rowLength;
        length = std::min<std::uint64_t>({kLongestRun, count - done, rowLength > 0 ? rowLength - column : count});
        const std::size_t lead = packsColumns ? 0 : column % 8; // every eighth code begins a byte
        for (std::size_t i = 0; packsColumns && i < length; ++i)
            codes[i] = codeDownColumn(*this, row, column + i);
        if (!packsColumns)
            unpackCodes(data.bytes.data() + row * rowBytes + packedBytes(column - lead, bits), lead + length, bits,
                        codes.data());
        numbersOfCodes(*this, codes.data() + lead, length, numbers + done);
    }
}

void Numbers::release(std::uint64_t first, std::uint64_t count) const
{
    const auto offsetOf = [&](std::uint64_t index) {
        const std::uint64_t row = rowLength > 0 ? index / rowLength : 0;
        const auto width = static_cast<std::uint64_t>(bits > 0 ? bits : bitWidth(data.dtype));
        return std::min<std::uint64_t>(row * rowBytes + (index - row * rowLength) * width / 8, data.bytes.size());
    };
    releasePages(packsColumns ? data.bytes : data.bytes.first(offsetOf(first + count)).subspan(offsetOf(first)));
}

} // namespace halfwise
