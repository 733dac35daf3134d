#include "core/engine/measure/Comparison.h"

#include "core/analysis/MeasuredPass.h"
#include "core/engine/measure/Choices.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>

namespace halfwise {

namespace {

at::Tensor asReal(const at::Tensor& tensor)
{
    return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

/// Minus infinity beside finite values is a mask.
std::uint64_t countInvalid(const at::Tensor& tensor, const Statistics& values)
{
    if (values.infinities == 0 || values.finite() == 0)
        return values.infinities + values.nans;
    return values.nans + static_cast<std::uint64_t>(tensor.isposinf().count_nonzero().item<std::int64_t>());
}

/// Model code also masks with -1e4, which fits fp16. The margin is for scores that the mask was added to.
constexpr double kLeastMask = -9900;

/// The value at or below which the reference masks its places, whose size would swamp the error of the others.
double maskLevelOf(const at::Tensor& reference)
{
    const at::Tensor values = reference.detach().masked_select(at::isfinite(reference));
    const double least = values.numel() > 0 ? values.min().item<double>() : 0;
    if (least > kLeastMask)
        return kMaskedBelow;
    const double level = least <= kMaskConstant ? kMaskConstant : 0.99 * least;
    const at::Tensor others = values.masked_select(values.gt(level));
    if (others.numel() == 0)
        return kMaskedBelow;
    const bool standsApart = values.numel() - others.numel() > 1 && 100 * others.abs().max().item<double>() < -least;
    return least <= kMaskConstant || standsApart ? level : kMaskedBelow;
}

/// Returns the reference with minus infinity where both it and the output hold a finite mask.
at::Tensor withoutMasks(const at::Tensor& reference, const Statistics& values, const at::Tensor& output)
{
    if (values.min > kLeastMask)
        return reference;
    const double level = maskLevelOf(reference);
    const at::Tensor masksToo =
        output.le(std::max(0.99 * level, -limitsOf(DType::Fp16).largest)).logical_and(at::isfinite(output));
    return reference.masked_fill(reference.le(level).logical_and(masksToo), -Statistics::kInfinity);
}

} // namespace

at::Tensor maskedOutIn(const at::Tensor& reference)
{
    return at::isfinite(reference).logical_and(reference.gt(maskLevelOf(reference))).logical_not();
}

void Distances::add(std::size_t key, const at::Tensor& value, const at::Tensor& reference)
{
    if (!isConvertible(value) || !isConvertible(reference) || value.sizes() != reference.sizes())
        return;
    const std::pair<const void*, const void*> identity{value.unsafeGetTensorImpl(), reference.unsafeGetTensorImpl()};
    const std::pair versions{value._version(), reference._version()};
    if (const auto earlier = m_compared.find(identity);
        earlier != m_compared.end() && earlier->second.versions == versions) {
        m_pairs.emplace_back(key, earlier->second.ticket);
        return;
    }
    const Scanner::Ticket ticket = m_scanner->compare(value, reference);
    m_pairs.emplace_back(key, ticket);
    m_compared.insert_or_assign(identity, Compared{weakly(value), weakly(reference), versions, ticket});
}

std::map<std::size_t, double> Distances::collect()
{
    const std::vector<Deviation> results = m_scanner->collectDeviations();
    std::map<std::size_t, double> worst;
    for (const auto& [key, ticket] : m_pairs)
        worst[key] = std::max(worst[key], results[ticket].distance());
    return worst;
}

std::vector<MeasuredOutput> measureOutputs(const std::vector<at::Tensor>& outputs,
                                           const std::vector<at::Tensor>* reference, const Scanner::Factory& scanner)
{
    std::vector<MeasuredOutput> measured(outputs.size());
    Distances distances(scanner);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        MeasuredOutput& output = measured[index];
        const at::Tensor got = asReal(outputs[index]);
        const Statistics values = isConvertible(got) ? scanNow(scanner, got) : Statistics();
        output.values = static_cast<std::uint64_t>(got.numel());
        output.finite = values.allFinite();
        output.invalid = countInvalid(got, values);
        if (!reference)
            continue;
        if (reference->size() != outputs.size()) {
            output.reshaped =
                fmt::format("is one of {}, where the reference has {}", outputs.size(), reference->size());
            output.error = Statistics::kInfinity;
            continue;
        }

        const bool isOwn = outputs[index].is_same((*reference)[index]);
        const at::Tensor wanted = asReal((*reference)[index]).to(got.device());
        const Statistics expected = isOwn || !isConvertible(wanted) ? values : scanNow(scanner, wanted);
        output.referenceIsFinite = expected.allFinite();
        output.referenceInvalid = countInvalid(wanted, expected);
        if (!got.is_floating_point())
            output.integers = compareIntegers(got, wanted);
        if (got.sizes() != wanted.sizes()) {
            output.reshaped = fmt::format("has the shape [{}], and [{}] in the reference", fmt::join(got.sizes(), ", "),
                                          fmt::join(wanted.sizes(), ", "));
            output.error = Statistics::kInfinity;
        } else if (isConvertible(got) && (expected.finite() > 0 || expected.count == 0)) {
            output.error = 0;
            if (!isOwn)
                distances.add(index, got, withoutMasks(wanted, expected, got));
        }
    }
    for (const auto& [index, distance] : distances.collect())
        measured[index].error = distance;
    return measured;
}

std::vector<InputCast> measureInputCasts(Executor& executor, const Batch& batch, const Scanner::Factory& scanner)
{
    const Program& program = executor.program();
    const auto entry = std::ranges::find(program.steps, Step::Kind::Enter, &Step::kind);
    const std::unique_ptr<Scanner> scans = scanner();
    std::vector<InputCast> casts;
    for (std::size_t i = 0; entry != program.steps.end() && i < entry->passages.size(); ++i) {
        const Slot& slot = program.slots[entry->operands[i]];
        const std::optional<DType> dtype = entry->passages[i].cast;
        if (slot.kind != Slot::Kind::Input || !dtype)
            continue;
        const at::Tensor& given = executor.slot(entry->operands[i]).toTensor();
        if (!isConvertible(given) ||
            c10::promoteTypes(given.scalar_type(), scalarTypeOf(*dtype)) == scalarTypeOf(*dtype))
            continue;
        scans->compare(given.to(scalarTypeOf(*dtype)), given);
        casts.push_back(
            {batch.inputs[slot.index].name, entry->operands[i], *dtype, static_cast<std::uint64_t>(given.numel())});
    }
    const std::vector<Deviation> deviations = scans->collectDeviations();
    for (std::size_t index = 0; index < casts.size(); ++index) {
        casts[index].error = deviations[index].distance();
        casts[index].overflowed = deviations[index].overflowed;
        casts[index].flushedShare = deviations[index].flushedShare();
    }
    std::erase_if(casts, [](const InputCast& cast) { return cast.error == 0 && cast.overflowed == 0; });
    return casts;
}

bool agreesValueByValue(const at::Tensor& value, const at::Tensor& wide, bool allowMasks)
{
    constexpr double kTolerance = 0.01;

    if (value.sizes() != wide.sizes())
        return false;
    if (!isConvertible(value) || !isConvertible(wide))
        return value.is_complex() ? at::isfinite(value).all().item<bool>() : value.eq(wide).all().item<bool>();

    const at::Tensor got = value.to(at::kDouble);
    const at::Tensor want = wide.to(at::kDouble);
    const at::Tensor masked = want.le(kMaskConstant).logical_and(got.le(-limitsOf(DType::Fp16).largest));
    const at::Tensor ordinary = at::isfinite(want).logical_and(masked.logical_not());
    const at::Tensor rms = want.masked_select(ordinary).square().mean().sqrt();
    const at::Tensor close = got.sub(want).abs().le(want.abs().add(rms).mul(kTolerance));
    const at::Tensor right = close.logical_and(at::isfinite(want));
    return (allowMasks ? right.logical_or(masked) : right).all().item<bool>();
}

} // namespace halfwise
