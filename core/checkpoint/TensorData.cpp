#include "core/checkpoint/TensorData.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"
#include "core/numeric/Scan.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace halfwise {
namespace {

constexpr std::int64_t kMaxValues = std::int64_t{1} << 48; // keeps every size in bits within 64 bits

std::vector<std::int64_t> rowMajorStrides(const std::vector<std::int64_t>& shape)
{
    std::vector<std::int64_t> strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis > 1; --axis)
        strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
    return strides;
}

bool isPlausible(const std::vector<std::int64_t>& shape)
{
    std::int64_t count = 1;
    for (const std::int64_t length : shape) {
        if (length < 0 || __builtin_mul_overflow(count, std::max<std::int64_t>(length, 1), &count) ||
            count > kMaxValues)
            return false;
    }
    return shape.size() <= kMaxDimensions;
}

Error impossibleShape(std::string_view subject)
{
    return badInput("{} has an impossible shape, so the file is damaged. Download or save it again.", subject);
}

void readInPieces(Bytes bytes, const ByteSink& consume)
{
    for (std::size_t done = 0; done < bytes.size(); done += kPieceBytes)
        consume(bytes.subspan(done, std::min(kPieceBytes, bytes.size() - done)));
}

/// The value's width is a template argument, so that each copy is a single move.
template <std::size_t kWidth>
void gather(const TensorData& data, Bytes bytes, const ByteSink& consume)
{
    std::vector<std::byte> piece(std::min<std::uint64_t>(kPieceBytes, data.byteCount()));
    const std::size_t last = data.shape.size() - 1;
    const std::int64_t length = data.shape[last];
    const auto step = length > 1 ? static_cast<std::size_t>(data.strides[last]) * kWidth : 0;
    std::vector<std::int64_t> index(last);
    std::int64_t rowStart = 0;
    std::size_t filled = 0;
    for (std::uint64_t rows = data.count() / static_cast<std::uint64_t>(length); rows > 0; --rows) {
        std::size_t position = static_cast<std::size_t>(rowStart) * kWidth;
        for (std::int64_t column = 0; column < length; ++column, position += step) {
            if (filled == piece.size())
                consume(Bytes(piece).first(std::exchange(filled, 0)));
            std::memcpy(&piece[filled], &bytes[position], kWidth);
            filled += kWidth;
        }
        for (std::size_t axis = last; axis-- > 0;) {
            if (++index[axis] < data.shape[axis]) {
                rowStart += data.strides[axis];
                break;
            }
            rowStart -= (data.shape[axis] - 1) * data.strides[axis];
            index[axis] = 0;
        }
    }
    consume(Bytes(piece).first(filled));
}

void gather(const TensorData& data, Bytes bytes, const ByteSink& consume)
{
    switch (byteWidth(data.dtype)) {
    case 2: return gather<2>(data, bytes, consume);
    case 4: return gather<4>(data, bytes, consume);
    case 8: return gather<8>(data, bytes, consume);
    case 16: return gather<16>(data, bytes, consume);
    default: return gather<1>(data, bytes, consume);
    }
}

} // namespace

Storage Storage::part(std::uint64_t offset, std::uint64_t length) const
{
    Storage result = inflate ? Storage() : SharedBytes{mapped.bytes.subspan(offset, length), mapped.owner};
    result.size = length;
    result.checksum = checksum;
    if (!inflate)
        return result;
    result.inflate = [all = inflate, offset](std::uint64_t from, std::uint64_t count, const ByteSink& consume) {
        all(offset + from, count, consume);
    };
    return result;
}

void Storage::read(const ByteSink& consume) const
{
    if (inflate) // inflating to the entry's end checks it on the way
        inflate(0, size, consume);
    if (checksum)
        checksum();
    if (!inflate)
        readInPieces(mapped.bytes, consume);
}

Storage Storage::unchecked() const
{
    Storage copy = *this;
    copy.checksum = {};
    return copy;
}

SharedBytes Storage::whole() const
{
    constexpr std::uint64_t kLargestInMemory = 4 * kPieceBytes;
    if (!inflate && checksum)
        checksum();
    if (!inflate)
        return mapped;
    if (size <= kLargestInMemory) {
        const auto copy = std::make_shared<std::vector<std::byte>>();
        read([&](Bytes piece) { copy->insert(copy->end(), piece.begin(), piece.end()); });
        return {*copy, copy};
    }
    AtomicFile scratch(AtomicFile::scratchName());
    read([&](Bytes piece) { scratch.write(piece); });
    return scratch.map();
}

TensorData TensorData::within(const Storage& storage, DType dtype, std::vector<std::int64_t> shape,
                              std::vector<std::int64_t> strides, std::int64_t offset, std::string_view subject)
{
    TensorData data = decoded({}, dtype, std::move(shape), subject);
    if (!strides.empty() && strides.size() != data.shape.size())
        throw impossibleShape(subject);
    if (!strides.empty())
        data.strides = std::move(strides);
    data.checksum = storage.checksum;
    if (data.count() == 0)
        return data;

    bool valid = offset >= 0 && offset <= kMaxValues;
    for (std::size_t axis = 0; valid && axis < data.shape.size(); ++axis) {
        std::int64_t reach = 0;
        valid = data.strides[axis] >= 0 && !__builtin_mul_overflow(data.shape[axis] - 1, data.strides[axis], &reach) &&
                reach <= kMaxValues;
    }
    const auto first = static_cast<std::uint64_t>(offset);
    if (!valid || byteSize(dtype, first + data.extent()) > storage.size)
        throw badInput("{} reaches beyond the {} stored for it: its shape or its offset is out of range. The file is "
                       "damaged or was saved without weights. Download or save it again.",
                       subject, formatBytes(storage.size));

    const Storage own = storage.part(byteSize(dtype, first), byteSize(dtype, data.extent()));
    checkExpansion(data.byteCount(), own.size, subject);
    data.bytes = own.mapped.bytes;
    data.owner = own.mapped.owner;
    if (own.inflate)
        data.decode = [own, layout = data](const ByteSink& consume) {
            layout.isRowMajor() ? own.read(consume) : gather(layout, own.whole().bytes, consume);
        };
    return data;
}

TensorData TensorData::decoded(std::function<void(const ByteSink&)> decode, DType dtype,
                               std::vector<std::int64_t> shape, std::string_view subject)
{
    if (!isPlausible(shape))
        throw impossibleShape(subject);
    std::vector<std::int64_t> strides = rowMajorStrides(shape);
    return {dtype, std::move(shape), std::move(strides), {}, {}, std::move(decode)};
}

std::uint64_t TensorData::count() const
{
    std::uint64_t product = 1;
    for (const std::int64_t length : shape)
        product *= static_cast<std::uint64_t>(length);
    return product;
}

std::uint64_t TensorData::extent() const
{
    if (count() == 0)
        return 0;
    std::uint64_t values = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        values += static_cast<std::uint64_t>((shape[axis] - 1) * strides[axis]);
    return values;
}

bool TensorData::isRowMajor() const
{
    const std::vector<std::int64_t> expected = rowMajorStrides(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] > 1 && strides[axis] != expected[axis])
            return count() == 0;
    }
    return true;
}

void TensorData::verify() const
{
    if (checksum)
        checksum();
}

void TensorData::read(const ByteSink& consume) const
{
    if (decode) {
        decode(consume);
        return verify();
    }
    verify();
    if (isRowMajor())
        readInPieces(bytes, consume);
    else
        gather(*this, bytes, consume);
}

TensorData TensorData::inMemory() const
{
    if (!decode)
        return *this;
    const auto values = std::make_shared<std::vector<std::byte>>();
    decode([&](Bytes piece) { values->insert(values->end(), piece.begin(), piece.end()); });
    return {dtype, shape, rowMajorStrides(shape), *values, values};
}

TensorData TensorData::edited(std::function<void(std::span<std::byte>)> edit) const
{
    TensorData result{dtype, shape, rowMajorStrides(shape)};
    result.checksum = checksum;
    result.decode = [original = *this, edit = std::move(edit)](const ByteSink& consume) {
        std::vector<std::byte> copy;
        original.read([&](Bytes piece) {
            copy.assign(piece.begin(), piece.end());
            edit(copy);
            consume(copy);
        });
    };
    return result;
}

void checkExpansion(std::uint64_t valueBytes, std::uint64_t storedBytes, std::string_view subject)
{
    if (valueBytes > kMaxUnstoredBytes && (valueBytes - kMaxUnstoredBytes) / kMaxCompressionRatio > storedBytes)
        throw badInput("{} stands for {} of values and stores {}, which is beyond Halfwise's limit. Such values are "
                       "repeats, or were never written. Save the checkpoint without them.",
                       subject, formatBytes(valueBytes), formatBytes(storedBytes));
}

Statistics scanTensor(const TensorData& data)
{
    Statistics statistics;
    data.read([&](Bytes piece) {
        statistics.merge(scanValues(data.dtype, piece.data(), piece.size() / byteWidth(data.dtype)));
    });
    return statistics;
}

} // namespace halfwise
