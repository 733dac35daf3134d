#include "core/engine/Choices.h"

namespace halfwise {
namespace {

/// Of the rarer of a comparison's two answers. Rounding moves about this few values across any threshold.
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
    if (value.scalar_type() == at::kBool || value.element_size() > 4 || !isIntegral(value))
        return difference;
    difference.isQuantity = value.element_size() <= 2;
    const std::int64_t halfRange = std::int64_t{1} << (8 * value.element_size() - 1);
    if (difference.changed > 0)
        difference.wrapped = countOfTrue(value.to(at::kLong).sub(reference.to(at::kLong)).abs_().gt(halfRange));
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
        if (isIntegral(tensors[i]) && isRead)
            m_results[{step, i}] = {place.results[i], tensors[i].clone(), operands[0].sizes().vec(),
                                    instruction.name() == "topk" ? std::optional(arguments.at(2).toInt())
                                                                 : std::nullopt};
    }
}

std::vector<MeasuredChoice> Choices::compareWith(const Choices& reference, const Counterparts& counterparts) const
{
    std::vector<MeasuredChoice> choices;
    for (const auto& [place, own] : m_results) {
        const std::optional<std::size_t> twinStep = counterparts[place.first];
        const auto twin = twinStep ? reference.m_results.find({*twinStep, place.second}) : reference.m_results.end();
        // Operands of another shape come from an earlier choice.
        if (twin == reference.m_results.end() || twin->second.operandShape != own.operandShape)
            continue;
        const at::Tensor& wanted = twin->second.values;
        MeasuredChoice choice{place.first, own.slot, compareIntegers(own.values, wanted)};
        IntegerDifference& difference = choice.difference;
        const bool areAlike = own.values.sizes() == wanted.sizes();
        if (const auto axis = own.unorderedAxis; axis && areAlike) { // each set of k is one choice
            const auto members = [&](const at::Tensor& indices) { return std::get<0>(indices.sort(*axis)); };
            const at::Tensor reordered = own.values.ne(wanted).any(*axis);
            const std::uint64_t replaced = countOfTrue(members(own.values).ne(members(wanted)).any(*axis));
            choice.isSlight = replaced == 0;
            difference = {choice.isSlight ? countOfTrue(reordered) : replaced,
                          static_cast<std::uint64_t>(reordered.numel())};
        } else if (wanted.scalar_type() == at::kBool && areAlike && difference.changed > 0) {
            const std::uint64_t set = countOfTrue(wanted);
            choice.isSlight = static_cast<double>(difference.changed) <=
                              kSlightShare * static_cast<double>(std::min(set, difference.total - set));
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
