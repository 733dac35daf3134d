#include "core/checkpoint/encoded/ScaledCodes.h"

#include "core/checkpoint/encoded/Encoded.h"
#include "core/numeric/Convert.h"

#include <algorithm>

namespace halfwise {
namespace {

struct BlockedAxis {
    std::uint64_t length = 1;
    std::uint64_t block = 1;

    std::uint64_t blocks() const { return (length + block - 1) / block; }
};

/// Returns the axes, at least one. An axis that is a single block joins the one before it, which makes rows long.
std::vector<BlockedAxis> blockedAxesOf(const ScaledCodes& tensor)
{
    std::vector<BlockedAxis> axes(1);
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const auto length = static_cast<std::uint64_t>(std::max<std::int64_t>(tensor.shape[axis], 1));
        if (const auto block = static_cast<std::uint64_t>(tensor.block[axis]); block < length || tensor.blockOfColumn)
            axes.push_back({length, std::min(block, length)});
        else
            axes.back() = {axes.back().length * length, axes.back().block * length};
    }
    return axes;
}

std::uint64_t blocksIn(const std::vector<BlockedAxis>& axes)
{
    std::uint64_t count = 1;
    for (const BlockedAxis& axis : axes)
        count *= axis.blocks();
    return count;
}

/// Returns the block of each column, or nothing if one is out of range.
std::optional<std::vector<std::uint32_t>> blocksOfColumns(const TensorData& indices, const BlockedAxis& columns)
{
    if (familyOf(indices.dtype) != DTypeFamily::Integer || indices.count() != columns.length)
        return std::nullopt;
    std::vector<double> numbers(columns.length);
    widenValues(indices.dtype, contiguous(indices).bytes.data(), numbers.size(), numbers.data());
    const auto end = static_cast<double>(std::min<std::uint64_t>(columns.blocks(), UINT32_MAX));
    if (!std::ranges::all_of(numbers, [&](double block) { return block >= 0 && block < end; }))
        return std::nullopt;
    return std::vector<std::uint32_t>(numbers.begin(), numbers.end());
}

/// Decodes any run of a tensor's values, on any thread. `Real` is the type of the arithmetic.
template <class Real>
class ScaledCodeDecoder
{
public:
    explicit ScaledCodeDecoder(ScaledCodes tensor) : m_tensor(std::move(tensor)), m_axes(blockedAxesOf(m_tensor))
    {
        m_tensor.codes.data = contiguous(m_tensor.codes.data);
        if (m_tensor.scales)
            m_tensor.scales = contiguous(*m_tensor.scales);
        if (m_tensor.zeros)
            m_tensor.zeros->data = contiguous(m_tensor.zeros->data);
        if (m_tensor.zeros && !m_tensor.zeros->holds(blocksIn(m_axes))) {
            m_tensor.zeros->read(0, 1, &m_tensor.commonZero);
            m_tensor.zeros.reset();
        }
        if (m_tensor.blockOfColumn) // they were in range on opening, and a file that has changed since is reported
            m_blockOfColumn = blocksOfColumns(*m_tensor.blockOfColumn, m_axes.back())
                                  .value_or(std::vector<std::uint32_t>(m_axes.back().length));
    }

    void readRowMajor(std::uint64_t count, const ByteSink& consume) const
    {
        decodeInPieces(
            count, m_tensor.dtype,
            [&](std::uint64_t first, std::size_t length, std::byte* out) { decode(first, length, out); },
            [&](std::uint64_t first, std::size_t length) { m_tensor.codes.release(first, length); }, consume);
        releaseScales();
    }

    /// Decodes a band of columns at a time, which becomes a band of the result's rows.
    void readTransposed(std::uint64_t columns, const ByteSink& consume) const
    {
        constexpr std::uint64_t kNarrowestBand = 32;
        const auto rows = static_cast<std::uint64_t>(m_tensor.shape[0]);
        const auto width = static_cast<std::uint64_t>(m_tensor.shape[1]);
        const std::size_t valueBytes = byteWidth(m_tensor.dtype);
        const std::uint64_t band =
            std::min(columns, std::clamp<std::uint64_t>(kPieceBytes / valueBytes / rows, kNarrowestBand, kDecodedRun));
        std::vector<std::byte> values(rows * band * valueBytes);
        for (std::uint64_t first = 0; first < columns; first += band) {
            const auto length = static_cast<std::int64_t>(std::min(band, columns - first));
#pragma omp parallel for schedule(static) if (values.size() > kPieceBytes / 16)
            for (std::uint64_t row = 0; row < rows; ++row)
                decode(row * width + first, static_cast<std::size_t>(length), &values[row * band * valueBytes]);
            TensorData::within(SharedBytes{values}, m_tensor.dtype, {length, m_tensor.shape[0]},
                               {1, static_cast<std::int64_t>(band)}, 0, {})
                .read(consume);
        }
        releasePages(m_tensor.codes.data.bytes);
        releaseScales();
    }

private:
    /// Returns the index of the first block that a row crosses.
    std::uint64_t firstBlockOf(std::uint64_t row) const
    {
        std::uint64_t index = 0;
        std::uint64_t stride = m_axes.back().blocks();
        for (std::size_t axis = m_axes.size() - 1; axis-- > 0;) {
            index += row % m_axes[axis].length / m_axes[axis].block * stride;
            row /= m_axes[axis].length;
            stride *= m_axes[axis].blocks();
        }
        return index;
    }

    void readBlocks(std::uint64_t first, std::size_t count, Real* scales, float* zeros) const
    {
        if (const std::optional<TensorData>& stored = m_tensor.scales)
            widenValues(stored->dtype, stored->bytes.data() + first * byteWidth(stored->dtype), count, scales);
        else
            std::fill_n(scales, count, 1);
        for (std::size_t i = 0; m_tensor.divisor != 1 && i < count; ++i)
            scales[i] /= m_tensor.divisor;
        if (m_tensor.zeros)
            m_tensor.zeros->read(first, count, zeros);
        else
            std::fill_n(zeros, count, m_tensor.commonZero);
    }

    /// Scales the codes of a part of one row.
    void scale(std::uint64_t row, std::uint64_t column, std::size_t count, const float* codes, Real* values) const
    {
        std::array<Real, kDecodedRun> scales; // NOLINT: both are written before they are read
        std::array<float, kDecodedRun> zeros; // NOLINT
        const std::uint64_t start = firstBlockOf(row);
        const BlockedAxis& axis = m_axes.back();
        if (!m_blockOfColumn.empty()) {
            const bool fitAtOnce = axis.blocks() <= kDecodedRun;
            readBlocks(start, fitAtOnce ? axis.blocks() : 0, scales.data(), zeros.data());
            for (std::size_t i = 0; i < count; ++i) {
                const std::size_t block = m_blockOfColumn[column + i];
                if (!fitAtOnce)
                    readBlocks(start + block, 1, scales.data(), zeros.data());
                values[i] = (codes[i] - zeros[fitAtOnce ? block : 0]) * scales[fitAtOnce ? block : 0];
            }
            return;
        }
        const std::uint64_t first = column / axis.block;
        readBlocks(start + first, (column + count - 1) / axis.block + 1 - first, scales.data(), zeros.data());
        if (axis.block == 1) {
#pragma omp simd
            for (std::size_t i = 0; i < count; ++i)
                values[i] = (codes[i] - zeros[i]) * scales[i];
            return;
        }
        for (std::size_t block = 0, done = 0, end = 0; done < count; ++block, done = end) {
            end = std::min<std::uint64_t>(count, (first + block + 1) * axis.block - column);
            const float zero = zeros[block];
            const Real factor = scales[block];
#pragma omp simd
            for (std::size_t i = done; i < end; ++i)
                values[i] = (codes[i] - zero) * factor;
        }
    }

    /// Writes up to `kDecodedRun` values.
    void decode(std::uint64_t first, std::size_t count, std::byte* out) const
    {
        std::array<float, kDecodedRun> codes; // NOLINT: both are written before they are read
        std::array<Real, kDecodedRun> values; // NOLINT
        m_tensor.codes.read(first, count, codes.data());
        const std::uint64_t width = m_axes.back().length;
        for (std::size_t done = 0, length = 0; done < count; done += length) {
            const std::uint64_t column = (first + done) % width;
            length = std::min<std::uint64_t>(count - done, width - column);
            scale((first + done) / width, column, length, &codes[done], &values[done]);
        }
        convertValues(std::is_same_v<Real, double> ? DType::Fp64 : DType::Fp32, values.data(), m_tensor.dtype, out,
                      count);
    }

    void releaseScales() const
    {
        if (m_tensor.scales)
            releasePages(m_tensor.scales->bytes);
        if (m_tensor.zeros)
            releasePages(m_tensor.zeros->data.bytes);
    }

    ScaledCodes m_tensor;
    std::vector<BlockedAxis> m_axes;
    std::vector<std::uint32_t> m_blockOfColumn;
};

template <class Real>
void readScaledCodes(const ScaledCodes& tensor, std::uint64_t count, const ByteSink& consume)
{
    const ScaledCodeDecoder<Real> decoder(tensor);
    if (tensor.transposedColumns)
        decoder.readTransposed(static_cast<std::uint64_t>(*tensor.transposedColumns), consume);
    else
        decoder.readRowMajor(count, consume);
}

} // namespace

std::optional<TensorData> ScaledCodes::values(std::string_view subject) const
{
    const std::uint64_t count = TensorData::decoded({}, dtype, shape, subject).count();
    if (!isPlanDType(dtype) || block.size() != shape.size() || !codes.holds(count))
        return std::nullopt;
    if (transposedColumns && (shape.size() != 2 || *transposedColumns < 1 || *transposedColumns > shape[1]))
        return std::nullopt;
    const std::vector<std::int64_t> shown = transposedColumns ? std::vector{*transposedColumns, shape[0]} : shape;
    if (count == 0)
        return TensorData::decoded({}, dtype, shown, subject);
    if (std::ranges::any_of(block, [](std::int64_t length) { return length < 1; }))
        return std::nullopt;

    const std::vector<BlockedAxis> axes = blockedAxesOf(*this);
    const std::uint64_t blocks = blocksIn(axes);
    if ((scales && !Numbers{*scales}.holds(blocks)) || (zeros && !zeros->holds(blocks) && !zeros->holds(1)) ||
        (blockOfColumn && !blocksOfColumns(*blockOfColumn, axes.back())))
        return std::nullopt;
    const auto decode = [tensor = std::make_shared<const ScaledCodes>(*this), count](const ByteSink& consume) {
        (tensor->dtype == DType::Fp64 ? readScaledCodes<double> : readScaledCodes<float>)(*tensor, count, consume);
    };
    return TensorData::decoded(decode, dtype, shown, subject);
}

} // namespace halfwise
