#include "core/checkpoint/lowbit/Quantisation.h"

#include "core/base/Error.h"
#include "core/base/Mappings.h"
#include "core/base/Text.h"
#include "core/checkpoint/safetensors/Safetensors.h"
#include "core/numeric/Convert.h"
#include "core/numeric/Scan.h"

#include <algorithm>

namespace halfwise {
namespace {

std::size_t widthOf(const StoredTensor& weight)
{
    return static_cast<std::size_t>(weight.data.shape.at(1));
}

std::size_t bandRowsFor(std::size_t width)
{
    constexpr std::size_t kBandValues = std::size_t{1} << 21U;
    return std::max<std::size_t>(kBandValues / width / LowBitFormat::kBlockSide, 1) * LowBitFormat::kBlockSide;
}

/// Passes a weight's values in `dtype` to `consume`, a band of whole rows at a time.
void readBands(const StoredTensor& weight, DType dtype, const std::function<void(const void*, std::size_t)>& consume)
{
    const TensorData& data = weight.data;
    const std::size_t width = widthOf(weight);
    const std::size_t capacity = std::min<std::uint64_t>(bandRowsFor(width) * width, data.count());
    if (data.dtype == dtype && !data.decode && data.isRowMajor()) {
        data.verify();
        for (Bytes rest = data.bytes; !rest.empty();) {
            const Bytes band = rest.first(std::min(rest.size(), capacity * byteWidth(dtype)));
            consume(band.data(), band.size() / byteWidth(dtype) / width);
            releasePages(band);
            rest = rest.subspan(band.size());
        }
        return;
    }
    std::vector<std::byte> band(capacity * byteWidth(dtype));
    std::size_t filled = 0;
    data.read([&](Bytes piece) {
        for (Bytes rest = piece; !rest.empty();) {
            const std::size_t count = std::min(rest.size() / byteWidth(data.dtype), capacity - filled);
            convertValues(data.dtype, rest.data(), dtype, &band[filled * byteWidth(dtype)], count);
            rest = rest.subspan(count * byteWidth(data.dtype));
            if ((filled += count) == capacity)
                consume(band.data(), std::exchange(filled, 0) / width);
        }
        releasePages(piece);
    });
    if (filled > 0)
        consume(band.data(), filled / width);
}

double peakOf(const StoredTensor& weight, DType dtype)
{
    double peak = 0;
    readBands(weight, dtype, [&](const void* values, std::size_t rows) {
        peak = std::max(peak, scanValues(dtype, values, rows * widthOf(weight)).absMax());
    });
    return peak;
}

/// The dtype of the scales in a file of codes, which holds those of every narrower dtype exactly.
DType scaleDTypeFor(DType dtype)
{
    return dtype == DType::Fp64 ? DType::Fp64 : DType::Fp32;
}

void readCodesFile(const Quantisation& quantisation, const StoredTensor& weight, const RowsSink& consume)
{
    const Checkpoint file = readCheckpointFile(std::make_shared<const MappedFile>(quantisation.codesFile));
    const auto bytesOf = [&](std::string_view name, std::uint64_t size) {
        const auto found = std::ranges::find(file.tensors, name, &StoredTensor::name);
        if (found == file.tensors.end() || found->data.bytes.size() != size)
            throw systemFailure("{} does not hold the codes of {}. 'halfwise cache --clear' removes it.",
                                quantisation.codesFile, weight.name);
        return found->data.bytes;
    };
    QuantisedRows band{{quantisation.format, quantisation.dtype}, 0, widthOf(weight)};
    const std::size_t rows = weight.data.count() / band.width;
    const std::size_t groups = band.groups();
    const std::size_t zerosInRow = quantisation.format.isAsymmetric ? groups : 0;
    const DType scaleDType = scaleDTypeFor(quantisation.dtype);
    const Bytes codes = bytesOf("codes", rows * band.width);
    const Bytes scales = bytesOf("scales", byteSize(scaleDType, rows * groups));
    const Bytes zeros = bytesOf("zeros", rows * zerosInRow);
    std::memcpy(&band.quantiser.globalScale, bytesOf("global_scale", sizeof(float)).data(), sizeof(float));

    const auto take = [](Bytes bytes, std::vector<std::uint8_t>& into) {
        into.resize(bytes.size());
        std::ranges::copy(bytes, reinterpret_cast<std::byte*>(into.data()));
        releasePages(bytes);
    };
    for (std::size_t first = 0; first < rows; first += band.rows) {
        band.rows = std::min(bandRowsFor(band.width), rows - first);
        take(codes.subspan(first * band.width, band.rows * band.width), band.codes);
        take(zeros.subspan(first * zerosInRow, band.rows * zerosInRow), band.zeros);
        band.scales.resize(band.rows * groups);
        convertValues(scaleDType, &scales[byteSize(scaleDType, first * groups)], DType::Fp64, band.scales.data(),
                      band.scales.size());
        consume(band);
    }
}

} // namespace

std::string Quantisation::key() const
{
    std::string text = fmt::format("{} {} {}", format.weightsOnly().name(), dtypeName(dtype), codesFile);
    for (const auto& [sibling, siblingDType] : siblings)
        text += fmt::format(" {} {}", lastPart(parentPath(sibling->name)), dtypeName(siblingDType));
    return text;
}

Quantiser Quantisation::quantiserFor(const StoredTensor& weight) const
{
    if (!format.needsPeak())
        return {format, dtype};
    double peak = peakOf(weight, dtype);
    DType common = dtype;
    for (const auto& [sibling, siblingDType] : siblings) {
        peak = sibling == &weight ? peak : std::max(peak, peakOf(*sibling, siblingDType));
        common = siblingDType == common ? common : std::max({common, siblingDType, DType::Fp32});
    }
    return {format, dtype, peak, format.scaling == LowBitFormat::Scaling::Nv ? globalScaleFor(peak, common) : 1};
}

void Quantisation::read(const StoredTensor& weight, const RowsSink& consume) const
{
    if (isCalibrated && codesFile.empty())
        throw badInput("The plan rounds {} by GPTQ, which has to run the model. Name the model's folder or its id, or "
                       "pass --rounding nearest.",
                       weight.name);
    if (isCalibrated)
        return readCodesFile(*this, weight, consume);
    const Quantiser quantiser = quantiserFor(weight);
    QuantisedRows band;
    readBands(weight, dtype, [&](const void* values, std::size_t rows) {
        quantiseRowsOf(weight, quantiser, values, rows, band);
        consume(band);
    });
}

RoundingEffect Quantisation::measure(const StoredTensor& weight, const float* importance) const
{
    const Quantiser quantiser = quantiserFor(weight);
    RoundingEffect effect;
    readBands(weight, dtype, [&](const void* values, std::size_t rows) {
        effect.merge(measureRounding(quantiser, values, rows, widthOf(weight),
                                     importance ? importance + effect.count : nullptr));
    });
    return effect;
}

void quantiseRowsOf(const StoredTensor& weight, const Quantiser& quantiser, const void* values, std::size_t rows,
                    QuantisedRows& result)
{
    if (!quantise(quantiser, values, rows, widthOf(weight), result))
        throw badInput("{} cannot go to {}: in {} it holds inf or NaN, or its range overflows. Take the format off "
                       "that layer, or give it a dtype with a wider range first.",
                       weight.name, quantiser.format.name(), dtypeName(quantiser.dtype));
}

void saveCodes(const std::filesystem::path& path, const QuantisedRows& weight)
{
    const DType scaleDType = scaleDTypeFor(weight.quantiser.dtype);
    std::vector<std::byte> scales(byteSize(scaleDType, weight.scales.size()));
    convertValues(DType::Fp64, weight.scales.data(), scaleDType, scales.data(), weight.scales.size());
    const auto entry = [](const char* name, DType dtype, std::size_t rows, Bytes bytes) {
        const std::vector shape{static_cast<std::int64_t>(rows),
                                static_cast<std::int64_t>(bytes.size() / byteWidth(dtype) / rows)};
        return SafetensorsEntry{name, dtype, shape, [bytes](const ByteSink& write) { write(bytes); }};
    };
    writeSafetensors(
        path,
        {entry("codes", DType::UInt8, weight.rows, std::as_bytes(std::span(weight.codes))),
         entry("scales", scaleDType, weight.rows, scales),
         entry("zeros", DType::UInt8, weight.rows, std::as_bytes(std::span(weight.zeros))),
         entry("global_scale", DType::Fp32, 1, std::as_bytes(std::span(&weight.quantiser.globalScale, 1)))},
        {});
}

} // namespace halfwise
