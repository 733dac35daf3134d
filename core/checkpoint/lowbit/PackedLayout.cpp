#include "core/checkpoint/lowbit/PackedLayout.h"

#include "core/numeric/lowbit/Packing.h"

#include <numeric>

namespace halfwise {
namespace {

/// Integers are packed into words, except where 8-bit inputs let a kernel multiply them as they are.
bool packsIntegers(const LowBitFormat& format)
{
    return format.element == LowBitFormat::Element::Integer && !(format.bits == 8 && format.roundsInputs);
}

} // namespace

std::uint64_t PackedPart::byteCount() const
{
    return byteSize(dtype, std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies()));
}

std::vector<PackedPart> packedPartsOf(const LowBitFormat& format, DType dtype, std::span<const std::int64_t> shape)
{
    using enum PackedPart::Kind;
    using Scaling = LowBitFormat::Scaling;
    const std::int64_t rows = shape[0];
    const std::int64_t width = shape[1];
    const auto groups = static_cast<std::int64_t>(format.groupsIn(static_cast<std::uint64_t>(width)));
    const auto wordsFor = [&](std::int64_t count) {
        return static_cast<std::int64_t>(packedBytes(static_cast<std::size_t>(count), format.bits, 4) / 4);
    };

    std::vector<PackedPart> parts;
    if (packsIntegers(format))
        parts.push_back({Codes, "weight_packed", DType::Int32, {rows, wordsFor(width)}});
    else if (format.element == LowBitFormat::Element::E2M1)
        parts.push_back({Codes, "weight_packed", DType::UInt8, {rows, width / 2}});
    else
        parts.push_back({Codes,
                         "weight",
                         format.element == LowBitFormat::Element::E4M3 ? DType::Fp8E4M3 : DType::Int8,
                         {rows, width}});

    PackedPart& scales = parts.emplace_back(PackedPart{Scales, "weight_scale", dtype, {rows, groups}});
    if (format.scaling == Scaling::Tensor)
        scales.shape = {1};
    else if (format.scaling == Scaling::Block)
        scales.shape[0] = (rows + LowBitFormat::kBlockSide - 1) / LowBitFormat::kBlockSide;
    else if (format.unpacksToBf16())
        scales.dtype = format.scaling == Scaling::Mx ? DType::UInt8 : DType::Fp8E4M3;

    if (format.isAsymmetric && packsIntegers(format))
        parts.push_back({Zeros, "weight_zero_point", DType::Int32, {wordsFor(rows), groups}});
    else if (format.isAsymmetric)
        parts.push_back({Zeros, "weight_zero_point", DType::Int8, {rows, groups}});
    if (packsIntegers(format))
        parts.push_back({Shape, "weight_shape", DType::Int64, {2}});
    if (format.scaling == Scaling::Nv)
        parts.push_back({GlobalScale, "weight_global_scale", DType::Fp32, {1}});
    if (format.scaling == Scaling::Nv && format.roundsInputs)
        parts.push_back({InputGlobalScale, "input_global_scale", DType::Fp32, {1}});
    return parts;
}

std::uint64_t packedByteCount(const LowBitFormat& format, DType dtype, std::span<const std::int64_t> shape)
{
    std::uint64_t bytes = 0;
    for (const PackedPart& part : packedPartsOf(format, dtype, shape))
        bytes += part.byteCount();
    return bytes;
}

std::string_view compressionNameOf(const LowBitFormat& format)
{
    if (format.element == LowBitFormat::Element::Integer)
        return packsIntegers(format) ? "pack-quantized" : "int-quantized";
    if (format.scaling == LowBitFormat::Scaling::Mx)
        return format.bits == 8 ? "mxfp8-quantized" : "mxfp4-pack-quantized";
    return format.scaling == LowBitFormat::Scaling::Nv ? "nvfp4-pack-quantized" : "float-quantized";
}

} // namespace halfwise
