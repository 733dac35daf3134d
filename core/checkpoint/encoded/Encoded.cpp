#include "core/checkpoint/encoded/Encoded.h"

#include "core/base/Error.h"

#include <algorithm>

namespace halfwise {

StoredTensor encodedTensor(std::string name, TensorData values, Encoding encoding)
{
    StoredTensor tensor{std::move(name), std::move(values)};
    tensor.isFixed = true;
    tensor.encoding = std::make_shared<const Encoding>(std::move(encoding));
    return tensor;
}

StoredTensor undecodableTensor(std::string name, std::vector<std::int64_t> shape, Encoding encoding,
                               std::string_view subject)
{
    const auto refuse = [subject = std::string(subject), format = encoding.name](const ByteSink& /*consume*/) {
        throw badInput("{} is stored as {}, which Halfwise cannot decode. Use the checkpoint that it was made from.",
                       subject, format);
    };
    return encodedTensor(std::move(name), TensorData::decoded(refuse, DType::UInt8, std::move(shape), subject),
                         std::move(encoding));
}

bool isUndecodable(const StoredTensor& tensor)
{
    return tensor.encoding && !isPlanDType(tensor.data.dtype);
}

bool hasEncodings(const Checkpoint& checkpoint)
{
    return std::ranges::any_of(checkpoint.tensors,
                               [](const StoredTensor& tensor) { return tensor.encoding != nullptr; });
}

Checkpoint withoutEncodings(Checkpoint checkpoint)
{
    for (StoredTensor& tensor : checkpoint.tensors) {
        if (tensor.encoding && !isUndecodable(tensor)) {
            tensor.encoding.reset();
            tensor.isFixed = false;
        }
    }
    std::erase_if(checkpoint.metadata, [](const auto& entry) { return isOwnMetadata(entry.first); });
    return checkpoint;
}

void decodeInPieces(std::uint64_t count, DType dtype,
                    const std::function<void(std::uint64_t, std::size_t, std::byte*)>& fill,
                    const std::function<void(std::uint64_t, std::size_t)>& done, const ByteSink& consume)
{
    constexpr std::size_t kWorthThreads = 16 * kDecodedRun;
    const std::size_t width = byteWidth(dtype);
    const std::size_t perPiece = std::min<std::uint64_t>(kPieceBytes / width, count);
    const auto piece = std::make_unique_for_overwrite<std::byte[]>(perPiece * width);
    for (std::uint64_t first = 0; first < count; first += perPiece) {
        const std::size_t length = std::min<std::uint64_t>(perPiece, count - first);
#pragma omp parallel for schedule(static) if (length >= kWorthThreads)
        for (std::size_t at = 0; at < length; at += kDecodedRun)
            fill(first + at, std::min(kDecodedRun, length - at), piece.get() + at * width);
        done(first, length);
        consume({piece.get(), length * width});
    }
}

} // namespace halfwise
