#include "core/checkpoint/WeightProfile.h"

#include "core/numeric/Scan.h"

namespace halfwise {
namespace {

/// Reads a tensor in pieces as long as possible, since the scan's threads wait for each other after each piece. A piece
/// that is mapped in place costs no memory.
void readInLongPieces(const TensorData& data, const ByteSink& consume)
{
    constexpr std::size_t kLongPieceBytes = 16 * kPieceBytes;
    if (data.decode || !data.isRowMajor())
        return data.read(consume);
    data.verify();
    for (std::size_t done = 0; done < data.bytes.size(); done += kLongPieceBytes)
        consume(data.bytes.subspan(done, std::min(kLongPieceBytes, data.bytes.size() - done)));
}

WeightProfile profileOf(const Statistics& statistics, const CastErrors& rounding)
{
    WeightProfile profile{statistics.count, statistics.zeros, statistics.infinities, statistics.nans,
                          statistics.min,   statistics.max,   statistics.squares};
    const auto effect = [](const RangeCounts<std::uint64_t>& counts, double squaredError) {
        return CastEffect{counts.overflow, counts.flushed, counts.subnormal(), squaredError};
    };
    profile.effects[DType::Fp16] = effect(statistics.fp16, rounding.fp16);
    profile.effects[DType::Bf16] = effect(statistics.bf16, rounding.bf16);
    profile.effects[DType::Fp32] = effect(rounding.fp32Counts, rounding.fp32);
    profile.exponents = ExponentHistogram::of(statistics.exponents);
    return profile;
}

void profileEachTensor(const Checkpoint& checkpoint, const Progress& progress,
                       const std::function<void(std::size_t, const WeightProfile&)>& found)
{
    std::multimap<std::size_t, std::size_t> otherNames;
    for (std::size_t index = 0; index < checkpoint.tensors.size(); ++index) {
        if (const auto first = checkpoint.tensors[index].tiedTo)
            otherNames.emplace(*first, index);
    }
    const double total = std::max(static_cast<double>(checkpoint.byteCount()), 1.0);
    double done = 0;
    for (std::size_t index = 0; index < checkpoint.tensors.size(); ++index) {
        const StoredTensor& tensor = checkpoint.tensors[index];
        if (!isPlanDType(tensor.data.dtype))
            tensor.data.verify();
        if (tensor.tiedTo || !isPlanDType(tensor.data.dtype))
            continue;
        const double storedShare =
            static_cast<double>(tensor.storedBytes()) / std::max(static_cast<double>(tensor.data.byteCount()), 1.0);
        Statistics statistics;
        CastErrors rounding;
        readInLongPieces(tensor.data, [&](Bytes piece) {
            progress.report(done / total, "Scanning the weights");
            done += static_cast<double>(piece.size()) * storedShare;
            statistics.merge(
                scanValues(tensor.data.dtype, piece.data(), piece.size() / byteWidth(tensor.data.dtype), &rounding));
            releasePages(piece);
        });
        checkpoint.shards.empty() ? checkpoint.throwIfChanged()
                                  : checkpoint.shards[tensor.shard].file->throwIfChanged();

        const WeightProfile profile = profileOf(statistics, rounding);
        found(index, profile);
        for (auto [name, end] = otherNames.equal_range(index); name != end; ++name)
            found(name->second, profile);
    }
}

} // namespace

double WeightProfile::errorIn(DType dtype) const
{
    const CastEffect& effect = in(dtype);
    if (effect.overflow > 0)
        return std::numeric_limits<double>::infinity();
    if (effect.flushed > 0 && effect.flushed == finite() - zeros) // their squares may vanish even as doubles
        return 1;
    return effect.squaredError > 0 ? std::sqrt(effect.squaredError / squares) : 0;
}

void WeightProfile::merge(const WeightProfile& other)
{
    count += other.count;
    zeros += other.zeros;
    infinities += other.infinities;
    nans += other.nans;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    squares += other.squares;
    for (const DType dtype : kPlanDTypes) {
        effects[dtype].overflow += other.effects[dtype].overflow;
        effects[dtype].flushed += other.effects[dtype].flushed;
        effects[dtype].subnormal += other.effects[dtype].subnormal;
        effects[dtype].squaredError += other.effects[dtype].squaredError;
    }
    exponents.merge(other.exponents);
}

void profileWeights(const Checkpoint& checkpoint, const Progress& progress,
                    const std::function<void(std::size_t, const WeightProfile&)>& found)
{
    try {
        profileEachTensor(checkpoint, progress, found);
    } catch (const Error&) {
        checkpoint.throwIfChanged(); // the likelier cause
        throw;
    }
}

} // namespace halfwise
