#include "core/engine/measure/Choices.h"

namespace halfwise {
namespace {

/// The share of a mask's rarer value that may change in a healthy run, since rounding moves a few values across any
/// threshold.
constexpr double kSlightShare = 0.05;

std::uint64_t countOfTrue(const at::Tensor& mask)
{
    return static_cast<std::uint64_t>(mask.count_nonzero().item<std::int64_t>());
}

bool isIntegral(const at::Tensor& tensor)
{
    return at::isIntegralType(tensor.scalar_type(), true);
}

} // namespace

IntegerDifference compareIntegers(const at::Tensor& value, const at::Tensor& reference)
{
    const auto [fewer, more] = std::minmax({value.numel(), reference.numel()});
    IntegerDifference difference{.total = static_cast<std::uint64_t>(more)};
    if (value.sizes() != reference.sizes()) {
        difference.changed = static_cast<std::uint64_t>(fewer == more ? more : more - fewer);
        return difference;
    }
    difference.changed = countOfTrue(value.ne(reference));
    if (value.scalar_type() == at::kBool) {
        difference.nonZero = countOfTrue(reference);
        return difference;
    }
    const at::Tensor wanted = reference.to(at::kDouble);
    const at::Tensor off = value.to(at::kDouble).sub_(wanted).abs_();
    difference.nonZero = countOfTrue(wanted);
    difference.wrapped = countOfTrue(off.gt(std::ldexp(1, 8 * static_cast<int>(value.element_size()) - 1)));
    difference.squares = off.square().sum().item<double>();
    difference.referenceSquares = wanted.square().sum().item<double>();
    difference.isNarrow = value.scalar_type() != at::kLong;
    return difference;
}

void Choices::record(std::size_t step, const Instruction& instruction, const Values& arguments, const Values& results)
{
    const std::vector<at::Tensor> tensors = tensorsIn(results);
    const Step& place = instruction.step();
    if (std::ranges::none_of(tensors, isIntegral) || tensors.size() != place.results.size())
        return;
    const std::vector<at::Tensor> operands = floatsIn(arguments);
    for (std::size_t i = 0; !operands.empty() && i < tensors.size(); ++i) {
        const bool isRead = instruction.writes() || std::ranges::count(place.releases, place.results[i]) == 0;
        if (!isIntegral(tensors[i]) || !isRead)
            continue;
        const ChoiceKind kind = tensors[i].scalar_type() == at::kBool                         ? ChoiceKind::Mask
                                : instruction.name() == "topk"                                ? ChoiceKind::TopK
                                : instruction.traits().casts || instruction.name() == "copy_" ? ChoiceKind::Cast
                                                                                              : ChoiceKind::Index;
        m_results[{step, i}] = {place.results[i], kind, tensors[i].clone(), operands[0].sizes().vec(),
                                kind == ChoiceKind::TopK ? arguments.at(2).toInt() : 0};
    }
}

std::vector<MeasuredChoice> Choices::compareWith(const Choices& reference, const Counterparts& counterparts) const
{
    std::vector<MeasuredChoice> choices;
    for (const auto& [place, own] : m_results) {
        const std::optional<std::size_t> referenceStep = counterparts[place.first];
        const auto counterpart =
            referenceStep ? reference.m_results.find({*referenceStep, place.second}) : reference.m_results.end();
        // Operands of another shape come from an earlier choice.
        if (counterpart == reference.m_results.end() || counterpart->second.operandShape != own.operandShape)
            continue;
        const at::Tensor& wanted = counterpart->second.values;
        MeasuredChoice choice{place.first, own.slot, own.kind, compareIntegers(own.values, wanted)};
        const bool areAlike = own.values.sizes() == wanted.sizes();
        if (own.kind == ChoiceKind::TopK && areAlike) {
            const auto members = [axis = own.axis](const at::Tensor& indices) {
                return std::get<0>(indices.sort(axis));
            };
            const at::Tensor reordered = own.values.ne(wanted).any(own.axis);
            const std::uint64_t replaced = countOfTrue(members(own.values).ne(members(wanted)).any(own.axis));
            choice.isSlight = replaced == 0;
            choice.difference = {choice.isSlight ? countOfTrue(reordered) : replaced,
                                 static_cast<std::uint64_t>(reordered.numel())};
        } else if (own.kind == ChoiceKind::Mask) {
            choice.isSlight = areAlike && choice.difference.shareOfRarer() <= kSlightShare;
        }
        choices.push_back(choice);
    }
    return choices;
}

std::uint64_t Choices::bytes() const
{
    std::uint64_t sum = 0;
    for (const auto& [place, result] : m_results)
        sum += result.values.nbytes();
    return sum;
}

} // namespace halfwise
