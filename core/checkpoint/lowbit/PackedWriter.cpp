#include "core/checkpoint/lowbit/PackedWriter.h"

#include "core/base/Text.h"
#include "core/checkpoint/lowbit/PackedLayout.h"
#include "core/numeric/Convert.h"
#include "core/numeric/lowbit/Packing.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

using PackedBytes = std::vector<std::byte>;

/// Makes room at the end of `bytes`, filled with zeros, and returns its start.
std::byte* extended(PackedBytes& bytes, std::size_t more)
{
    bytes.resize(bytes.size() + more);
    return bytes.data() + bytes.size() - more;
}

template <class Value>
void appendValue(PackedBytes& bytes, Value value)
{
    std::memcpy(extended(bytes, sizeof value), &value, sizeof value);
}

/// Appends codes that take a byte each. An int8 tensor holds the integer itself, which is the code less 128.
void appendUnpacked(PackedBytes& bytes, const std::vector<std::uint8_t>& codes, DType dtype)
{
    const std::uint8_t flipped = dtype == DType::Int8 ? 0x80 : 0;
    std::ranges::transform(codes, extended(bytes, codes.size()),
                           [flipped](std::uint8_t code) { return static_cast<std::byte>(code ^ flipped); });
}

void appendCodes(PackedBytes& bytes, const QuantisedRows& band, const PackedPart& part)
{
    if (part.name == "weight")
        return appendUnpacked(bytes, band.codes, part.dtype);
    const int bits = band.quantiser.format.bits;
    const std::size_t rowBytes = packedBytes(band.width, bits, byteWidth(part.dtype));
    std::byte* start = extended(bytes, band.rows * rowBytes);
#pragma omp parallel for schedule(static) if (band.codes.size() > kPieceBytes / 8)
    for (std::size_t row = 0; row < band.rows; ++row)
        packCodes(&band.codes[row * band.width], band.width, bits, start + row * rowBytes);
}

void appendScales(PackedBytes& bytes, const QuantisedRows& band, const PackedPart& part)
{
    const LowBitFormat::Scaling scaling = band.quantiser.format.scaling;
    const std::size_t groups = band.groups();
    const auto appendRows = [&](std::size_t first, std::size_t rows) {
        convertValues(DType::Fp64, &band.scales[first * groups], part.dtype,
                      extended(bytes, byteSize(part.dtype, rows * groups)), rows * groups);
    };
    if (scaling == LowBitFormat::Scaling::Mx) {
        std::ranges::transform(band.scales, extended(bytes, band.scales.size()),
                               [](double scale) { return static_cast<std::byte>(std::ilogb(scale) + 127); });
    } else if (scaling == LowBitFormat::Scaling::Nv) {
        std::ranges::transform(band.scales, extended(bytes, band.scales.size()), [](double scale) {
            return static_cast<std::byte>(bitsOfE4M3(static_cast<float>(scale)));
        });
    } else if (scaling == LowBitFormat::Scaling::Block) {
        for (std::size_t row = 0; row < band.rows; row += LowBitFormat::kBlockSide)
            appendRows(row, 1);
    } else if (scaling != LowBitFormat::Scaling::Tensor || bytes.empty()) {
        appendRows(0, scaling == LowBitFormat::Scaling::Tensor ? 1 : band.rows);
    }
}

/// Packed zero points run down the columns. A band's rows fill whole words, so bands join up.
void appendZeros(PackedBytes& bytes, const QuantisedRows& band, const PackedPart& part)
{
    if (part.dtype == DType::Int8)
        return appendUnpacked(bytes, band.zeros, part.dtype);
    const std::size_t word = byteWidth(part.dtype);
    const std::size_t groups = band.groups();
    std::vector<std::uint8_t> column(band.rows);
    PackedBytes stream(packedBytes(band.rows, band.quantiser.format.bits, word));
    std::byte* start = extended(bytes, stream.size() * groups);
    for (std::size_t group = 0; group < groups; ++group) {
        for (std::size_t row = 0; row < band.rows; ++row)
            column[row] = band.zeros[row * groups + group];
        packCodes(column.data(), band.rows, band.quantiser.format.bits, stream.data());
        for (std::size_t at = 0; at < stream.size(); at += word)
            std::copy_n(&stream[at], word, start + at * groups + group * word);
    }
}

/// Streams the codes of one weight, and holds its other parts, which are small, until the file asks for them.
class WeightPacker
{
public:
    WeightPacker(const ExportedTensor& tensor, Conversion& conversion)
        : m_tensor(tensor), m_quantisation(tensor.quantisation.value()), m_conversion(conversion),
          m_parts(packedPartsOf(m_quantisation.format, tensor.dtype, tensor.stored->data.shape))
    {
    }

    const std::vector<PackedPart>& parts() const { return m_parts; }

    void produce(std::size_t part, const ByteSink& write)
    {
        const bool isCodes = m_parts[part].kind == PackedPart::Kind::Codes;
        if (isCodes || m_held.empty())
            pack(isCodes ? write : nullptr);
        if (!isCodes)
            write(std::exchange(m_held[part], {}));
    }

private:
    void pack(const ByteSink& writeCodes)
    {
        std::vector<PackedBytes> parts(m_parts.size());
        m_quantisation.read(*m_tensor.stored, [&](const QuantisedRows& band) {
            m_conversion.advance(writeCodes ? byteSize(m_tensor.stored->data.dtype, band.codes.size()) : 0);
            for (std::size_t part = 0; part < parts.size(); ++part)
                append(parts[part], band, m_parts[part]);
            if (writeCodes)
                writeCodes(parts[0]);
            parts[0].clear();
        });
        parts[0].shrink_to_fit();
        if (m_held.empty())
            m_held = std::move(parts);
    }

    void append(PackedBytes& bytes, const QuantisedRows& band, const PackedPart& part) const
    {
        using enum PackedPart::Kind;
        if (part.kind == Codes)
            appendCodes(bytes, band, part);
        else if (part.kind == Scales)
            appendScales(bytes, band, part);
        else if (part.kind == Zeros)
            appendZeros(bytes, band, part);
        else if (bytes.empty() && part.kind == Shape)
            appendValue(bytes, std::array{m_tensor.stored->data.shape[0], m_tensor.stored->data.shape[1]});
        else if (bytes.empty())
            appendValue(bytes, part.kind == GlobalScale ? band.quantiser.globalScale : 1.F);
    }

    const ExportedTensor& m_tensor;
    const Quantisation& m_quantisation;
    Conversion& m_conversion;
    std::vector<PackedPart> m_parts;
    std::vector<PackedBytes> m_held; ///< By part. Empty until the weight has been read.
};

} // namespace

std::vector<SafetensorsEntry> packedEntriesOf(const ExportedTensor& tensor, Conversion& conversion)
{
    const auto packer = std::make_shared<WeightPacker>(tensor, conversion);
    const std::vector<std::string> keys = tensor.keysInFile();
    std::vector<SafetensorsEntry> entries;
    for (const PackedPart& part : packer->parts()) {
        const std::size_t index = entries.size();
        entries.push_back({keys[index], part.dtype, part.shape,
                           [packer, index](const ByteSink& write) { packer->produce(index, write); }});
    }
    return entries;
}

} // namespace halfwise
