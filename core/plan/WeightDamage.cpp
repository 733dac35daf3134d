#include "core/plan/WeightDamage.h"

#include "core/base/Text.h"
#include "core/checkpoint/names/TensorUse.h"
#include "core/numeric/Convert.h"
#include "core/numeric/Scan.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Rounding a normal number changes it by 0.4% at most, so a relative error of this size comes from underflow.
constexpr double kUnderflowError = 0.05;
/// A table is judged in memory, and a tensor with more values than this is taken for weights.
constexpr std::uint64_t kLargestTable = std::uint64_t{1} << 22U;

double shareOf(std::uint64_t part, std::uint64_t whole)
{
    return static_cast<double>(part) / static_cast<double>(std::max<std::uint64_t>(whole, 1));
}

/// The share of its non-zero values that a tensor can lose. Weight decay leaves dead channels in healthy weights: in a
/// pretrained ResNet-50, 43% of one convolution.
double tolerableFlush(TensorUse use)
{
    return use == TensorUse::Divisor ? 0 : use == TensorUse::Adapter || use == TensorUse::Scale ? 0.5 : 0.9;
}

std::optional<CastDamage> underflowOf(const TensorData& data, DType dtype, TensorUse use, const Progress& progress)
{
    struct Enough {
    };
    constexpr std::size_t kScanBytes = std::size_t{64} << 10U;
    // Underflow moves a value by half the smallest number at most. Once the squares so far outweigh that in every
    // value, the rest of the tensor cannot lift the error over the limit.
    const double safeSquares =
        static_cast<double>(data.count()) * std::pow(limitsOf(dtype).smallestSubnormal / 2 / kUnderflowError, 2);
    Statistics seen;
    CastErrors rounding;
    const RangeCounts<std::uint64_t>& counts = dtype == DType::Fp16 ? seen.fp16 : seen.bf16;
    const auto flushedShare = [&] { return shareOf(counts.flushed, seen.finite() - seen.zeros); };
    TensorData unchecked = data; // a checksum would take all of the entry, and the conversion checks it anyway
    unchecked.checksum = {};
    try {
        unchecked.read([&](Bytes piece) {
            progress.throwIfCancelled();
            for (std::size_t done = 0; done < piece.size(); done += kScanBytes) {
                const std::size_t count = std::min(kScanBytes, piece.size() - done) / byteWidth(data.dtype);
                seen.merge(scanValues(data.dtype, piece.data() + done, count, &rounding));
                if (seen.count < data.count() && seen.squares > safeSquares && flushedShare() < tolerableFlush(use)) {
                    releasePages(piece);
                    throw Enough();
                }
            }
            releasePages(piece);
        });
    } catch (const Enough&) {
        return std::nullopt;
    }
    if (counts.overflow > 0)
        return std::nullopt;

    const double squaredError = dtype == DType::Fp16 ? rounding.fp16 : rounding.bf16;
    const double error = seen.squares > 0 ? std::sqrt(squaredError / seen.squares) : 0;
    if (flushedShare() > tolerableFlush(use) || (error > kUnderflowError && flushedShare() > 0.5))
        return CastDamage{counts.flushed,
                          fmt::format("{} of its values become zero{}", formatPercent(flushedShare()),
                                      use == TensorUse::Divisor ? ", and its name is that of a divisor" : "")};
    if (error > kUnderflowError)
        return CastDamage{counts.belowNormal,
                          fmt::format("its values, of at most {}, keep so few bits that it is {} off",
                                      formatNumber(seen.absMax()), formatPercent(error))};
    return std::nullopt;
}

/// A tensor's values in row-major order, before and after a cast.
struct CastValues {
    std::vector<double> stored;
    std::vector<double> rounded;
    bool overflows = false;

    CastValues(const TensorData& data, DType dtype) : stored(data.count()), rounded(data.count())
    {
        std::size_t done = 0;
        data.read([&](Bytes piece) {
            const std::size_t count = piece.size() / byteWidth(data.dtype);
            convertValues(data.dtype, piece.data(), DType::Fp64, stored.data() + done, count);
            done += count;
            releasePages(piece);
        });
        std::vector<std::uint16_t> halves(stored.size());
        overflows = convertValues(DType::Fp64, stored.data(), dtype, halves.data(), halves.size()) > 0;
        convertValues(dtype, halves.data(), DType::Fp64, rounded.data(), halves.size());
    }
};

std::uint64_t distinctAmong(std::vector<double> values)
{
    std::erase_if(values, [](double value) { return !std::isfinite(value); });
    std::sort(values.begin(), values.end());
    return static_cast<std::uint64_t>(std::unique(values.begin(), values.end()) - values.begin());
}

/// Returns the damage if the cast merges more than the `tolerable` share of the distinct values.
std::optional<CastDamage> lostDistinctions(const CastValues& values, double tolerable)
{
    const std::uint64_t before = distinctAmong(values.stored);
    const std::uint64_t after = distinctAmong(values.rounded);
    if (shareOf(before - after, before) <= tolerable)
        return std::nullopt;
    return CastDamage{before - after,
                      fmt::format("its {} different values collapse into {}", formatCount(before), formatCount(after))};
}

/// A router compares its experts, so what counts is the rounding beside the spread of the values, and not their size.
std::optional<CastDamage> collapseOfRouter(const CastValues& values)
{
    constexpr double kErrorOfSpread = 0.015; // ten times that of bf16 for values around zero
    std::vector<double> sorted = values.stored;
    std::erase_if(sorted, [](double value) { return !std::isfinite(value); });
    if (sorted.empty())
        return std::nullopt;
    std::sort(sorted.begin(), sorted.end());
    const double spread = sorted[sorted.size() * 3 / 4] - sorted[sorted.size() / 4]; // which no outlier widens
    double squares = 0;
    for (std::size_t index = 0; index < values.stored.size(); ++index)
        squares += std::isfinite(values.stored[index]) ? std::pow(values.stored[index] - values.rounded[index], 2) : 0;
    const double error = std::sqrt(squares / static_cast<double>(sorted.size()));
    return error > kErrorOfSpread * spread ? lostDistinctions(values, 0.2) : std::nullopt;
}

/// The differences between neighbours along one axis, at the start of all other axes.
struct NeighbourSteps {
    std::uint64_t up = 0;
    std::uint64_t down = 0;
    std::uint64_t collided = 0;
    bool isEven = true; ///< as those of arange and linspace are

    NeighbourSteps(const CastValues& values, std::size_t length, std::size_t stride)
    {
        const double meanStep =
            (values.stored[(length - 1) * stride] - values.stored[0]) / static_cast<double>(length - 1);
        for (std::size_t index = stride; index < length * stride; index += stride) {
            const double step = values.stored[index] - values.stored[index - stride];
            up += step > 0 ? 1 : 0;
            down += step < 0 ? 1 : 0;
            collided += step != 0 && values.rounded[index] == values.rounded[index - stride] ? 1 : 0;
            isEven = isEven && std::abs(step - meanStep) <= std::abs(meanStep) / 2;
        }
    }
    std::uint64_t all() const { return up + down; }
    double disorder() const { return shareOf(std::min(up, down), all()); }
};

/// Returns the damage if a cast merges neighbouring entries of a table. A table is monotonic, unlike learned values,
/// and a tensor whose name does not mark it as one must be strictly so.
std::optional<CastDamage> collapseOfTable(const StoredTensor& tensor, const CastValues& values, TensorUse use)
{
    const bool isNamed = use == TensorUse::Table || use == TensorUse::Frequencies;
    const auto isPosition = [](double value) { return 2 * value == std::floor(2 * value); };
    if (use == TensorUse::Table && std::all_of(values.stored.begin(), values.stored.end(), isPosition))
        return lostDistinctions(values, 0);

    std::size_t stride = values.stored.size();
    for (const std::int64_t size : tensor.data.shape) {
        const auto length = static_cast<std::size_t>(size);
        stride /= length;
        if (length < 2)
            continue;
        const NeighbourSteps steps(values, length, stride);
        const bool isVector = length == values.stored.size();
        const bool isTable = isNamed && isVector ? steps.all() >= 4 && steps.disorder() <= 0.1
                                                 : steps.all() >= 15 && steps.disorder() == 0 &&
                                                       (isNamed || !steps.isEven || tensor.role == TensorRole::Buffer);
        // The lowest frequencies turn so slowly that a few of them may meet.
        if (isTable && shareOf(steps.collided, steps.all()) > (use == TensorUse::Table ? 0 : 0.1))
            return CastDamage{steps.collided, fmt::format("{} of the {} steps between its neighbouring entries vanish",
                                                          formatCount(steps.collided), formatCount(steps.all()))};
    }
    return std::nullopt;
}

std::optional<CastDamage> collapseOf(const StoredTensor& tensor, DType dtype, TensorUse use)
{
    const std::vector<std::int64_t>& shape = tensor.data.shape;
    const std::uint64_t count = tensor.data.count();
    const bool isVector = std::count(shape.begin(), shape.end(), static_cast<std::int64_t>(count)) > 0;
    if (count < 2 || count > kLargestTable ||
        !(isVector || use == TensorUse::RouterBias || use == TensorUse::Table || use == TensorUse::Frequencies))
        return std::nullopt;
    const CastValues values(tensor.data, dtype);
    if (values.overflows)
        return std::nullopt;
    return use == TensorUse::RouterBias ? collapseOfRouter(values) : collapseOfTable(tensor, values, use);
}

} // namespace

std::optional<CastDamage> damageOfCast(const StoredTensor& tensor, DType dtype, bool isBesideWeight,
                                       const Progress& progress)
{
    if (!isHalf(dtype) || dtype == tensor.data.dtype)
        return std::nullopt;
    const TensorUse use = useOf(tensor.name);
    // The bias of attention's keys, or one before a batch norm, has no effect, and holds nothing but tiny noise.
    const bool mayVanish = isBesideWeight && (use == TensorUse::Bias || use == TensorUse::RouterBias);
    const std::optional<CastDamage> damage = mayVanish ? std::nullopt : underflowOf(tensor.data, dtype, use, progress);
    return damage ? damage : collapseOf(tensor, dtype, use);
}

std::vector<WeightDamage> findWeightDamage(const ModuleTree& tree, const Resolution& resolution,
                                           const Progress& progress)
{
    std::vector<bool> hasWeight(tree.modules().size());
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        const TensorUse use = useOf(tree.tensors()[index].name);
        if (use == TensorUse::Weight || use == TensorUse::Adapter || use == TensorUse::Scale)
            hasWeight[tree.ownerOf(index)] = true;
    }
    progress.report(-1, "Checking the weights");
    std::vector<WeightDamage> found;
    for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
        if (tree.identityOf(index) != index)
            continue;
        if (const auto damage = damageOfCast(tree.tensors()[index], resolution.tensors[index],
                                             hasWeight[tree.ownerOf(index)], progress))
            found.push_back({*damage, index});
    }
    return found;
}

} // namespace halfwise
