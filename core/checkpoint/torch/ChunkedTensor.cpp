#include "core/checkpoint/torch/ChunkedTensor.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

namespace halfwise {
namespace {

using Lengths = std::vector<std::int64_t>;

std::uint64_t volumeOf(const Lengths& shape)
{
    return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies<>());
}

bool liesWithin(const TensorChunk& chunk, const Lengths& shape)
{
    bool fits = chunk.offsets.size() == shape.size() && chunk.shape.size() == shape.size();
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis)
        fits =
            chunk.offsets[axis] >= 0 && chunk.shape[axis] > 0 && chunk.shape[axis] <= shape[axis] - chunk.offsets[axis];
    return fits;
}

bool meetOnAxis(const TensorChunk& a, const TensorChunk& b, std::size_t axis)
{
    return a.offsets[axis] < b.offsets[axis] + b.shape[axis] && b.offsets[axis] < a.offsets[axis] + a.shape[axis];
}

bool meet(const TensorChunk& a, const TensorChunk& b)
{
    for (std::size_t axis = 0; axis < a.shape.size(); ++axis) {
        if (!meetOnAxis(a, b, axis))
            return false;
    }
    return true;
}

/// Sorts the chunks along the axis that is cut most often, so that each is compared with its neighbours alone.
bool anyOverlap(std::vector<TensorChunk>& chunks, std::size_t dimensions)
{
    if (dimensions == 0 || chunks.size() < 2)
        return chunks.size() > 1;
    std::vector<std::set<std::int64_t>> cuts(dimensions);
    for (const TensorChunk& chunk : chunks) {
        for (std::size_t axis = 0; axis < dimensions; ++axis)
            cuts[axis].insert(chunk.offsets[axis]);
    }
    const auto axis =
        static_cast<std::size_t>(std::ranges::max_element(cuts, {}, &std::set<std::int64_t>::size) - cuts.begin());
    std::ranges::sort(chunks, {}, [&](const TensorChunk& chunk) { return chunk.offsets[axis]; });
    for (auto chunk = chunks.begin(); chunk != chunks.end(); ++chunk) {
        for (auto other = chunk + 1; other != chunks.end() && meetOnAxis(*chunk, *other, axis); ++other) {
            if (meet(*chunk, *other))
                return true;
        }
    }
    return false;
}

/// The largest box of at most `limit` values that follows the first `done` in row-major order.
TensorChunk nextBox(const Lengths& shape, std::uint64_t done, std::uint64_t limit)
{
    TensorChunk box{Lengths(shape.size()), Lengths(shape.size(), 1)};
    bool isWhole = true;
    for (std::size_t axis = shape.size(); axis-- > 0; done /= static_cast<std::uint64_t>(shape[axis])) {
        box.offsets[axis] = static_cast<std::int64_t>(done) % shape[axis];
        if (isWhole)
            box.shape[axis] =
                std::min(shape[axis] - box.offsets[axis], static_cast<std::int64_t>(limit / volumeOf(box.shape)));
        isWhole = isWhole && box.shape[axis] == shape[axis];
    }
    return box;
}

/// Copies the values that a chunk has in common with a box into `piece`, which holds the box in row-major order.
void copyCommonPart(const TensorChunk& chunk, const TensorData& values, const TensorChunk& box, std::byte* piece)
{
    const auto width = static_cast<std::int64_t>(byteWidth(values.dtype));
    const Lengths boxStrides = TensorData::decoded({}, values.dtype, box.shape, "").strides;
    Lengths shape(box.shape.size());
    std::int64_t first = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const std::int64_t start = std::max(chunk.offsets[axis], box.offsets[axis]);
        shape[axis] = std::min(chunk.offsets[axis] + chunk.shape[axis], box.offsets[axis] + box.shape[axis]) - start;
        first += (start - chunk.offsets[axis]) * values.strides[axis];
        piece += (start - box.offsets[axis]) * boxStrides[axis] * width;
    }
    const TensorData part =
        TensorData::within(SharedBytes{values.bytes}, values.dtype, shape, values.strides, first, "");

    // The innermost axes that span the box, and one more, make runs that are unbroken in it.
    std::size_t outerAxes = shape.size() - 1;
    while (outerAxes > 0 && shape[outerAxes] == box.shape[outerAxes])
        --outerAxes;
    const auto runBytes = static_cast<std::size_t>(shape[outerAxes] * boxStrides[outerAxes] * width);
    std::size_t done = 0;
    part.read([&](Bytes bytes) {
        while (!bytes.empty()) {
            auto run = static_cast<std::int64_t>(done / runBytes);
            std::int64_t start = 0;
            for (std::size_t axis = outerAxes; axis-- > 0; run /= shape[axis])
                start += run % shape[axis] * boxStrides[axis];
            const std::size_t length = std::min(bytes.size(), runBytes - done % runBytes);
            std::memcpy(piece + start * width + done % runBytes, bytes.data(), length);
            bytes = bytes.subspan(length);
            done += length;
        }
    });
    releasePages(part.bytes);
}

void readChunks(const TensorData& layout, const std::vector<TensorChunk>& chunks, const ByteSink& consume)
{
    if (chunks.size() == 1)
        return chunks[0].open().read(consume);
    std::vector<TensorData> values;
    for (const TensorChunk& chunk : chunks)
        values.emplace_back(chunk.open()).verify();
    const std::size_t width = byteWidth(layout.dtype);
    std::vector<std::byte> piece(std::min<std::uint64_t>(kPieceBytes, layout.byteCount()));
    for (std::uint64_t done = 0; done < layout.count();) {
        const TensorChunk box = nextBox(layout.shape, done, piece.size() / width);
        for (std::size_t index = 0; index < chunks.size(); ++index) {
            if (meet(chunks[index], box))
                copyCommonPart(chunks[index], values[index], box, piece.data());
        }
        consume(Bytes(piece).first(volumeOf(box.shape) * width));
        done += volumeOf(box.shape);
    }
}

} // namespace

TensorData tensorFromChunks(DType dtype, std::vector<std::int64_t> shape, std::vector<TensorChunk> chunks,
                            std::string_view subject)
{
    TensorData data = TensorData::decoded({}, dtype, std::move(shape), subject);
    if (chunks.size() > kMaxChunks)
        throw badInput("{} has over {} chunks, which is more than Halfwise reads. Save it from fewer ranks.", subject,
                       formatCount(kMaxChunks));
    const auto damaged = [&](std::string_view cause) {
        return badInput("{} is damaged: {}. Save the checkpoint again.", subject, cause);
    };
    std::uint64_t covered = 0;
    for (const TensorChunk& chunk : chunks) {
        if (!liesWithin(chunk, data.shape))
            throw damaged("one of its chunks lies outside it");
        covered += volumeOf(chunk.shape);
    }
    if (anyOverlap(chunks, data.shape.size()))
        throw damaged("its chunks overlap");
    if (covered < data.count())
        throw badInput("{} is incomplete: its chunks hold {} of its {}. Copy every rank's files into the folder, or "
                       "save the checkpoint again.",
                       subject, formatCount(covered), formatCount(data.count(), "value", "values"));
    if (chunks.empty())
        return data;

    const auto shared = std::make_shared<const std::vector<TensorChunk>>(std::move(chunks));
    data.decode = [layout = data, shared](const ByteSink& consume) { readChunks(layout, *shared, consume); };
    if (!isPlanDType(dtype)) // reading checks the chunks, and a scan reads only the dtypes of a plan
        data.checksum = [shared] {
            for (const TensorChunk& chunk : *shared)
                chunk.open().verify();
        };
    return data;
}

} // namespace halfwise
