#include "app/gui/state/plan/PlanMoves.h"

#include "core/plan/tree/Blocks.h"

namespace halfwise {
namespace {

/// A module's own code leaves behind those of its tensors that stand in another dtype's lane.
void moveOwnCode(const ModuleTree& tree, const Resolution& before, const std::vector<std::size_t>& modules,
                 Precision precision, Plan& plan)
{
    plan.assign(fewOwnMatches(tree, modules), precision);
    std::map<DType, std::vector<std::size_t>> leftBehind;
    for (const std::size_t module : modules) {
        for (const std::size_t tensor : tree.modules()[module].tensors) {
            const DType own = before.tensors[tensor];
            if (precision.dtype() && tree.tensors()[tensor].isConvertible() && own != before.dtypeOf(module))
                leftBehind[own].push_back(tensor);
        }
    }
    for (const auto& [dtype, tensors] : leftBehind)
        plan.assign(fewMatches(tree, {}, tensors), dtype);
}

/// Returns whether a format reaches a linear layer through the item.
bool holdsLayer(const ModuleTree& tree, Item item, const std::vector<bool>& holders,
                const std::set<std::size_t>& weights)
{
    if (item.kind == Item::Kind::Tensor)
        return weights.contains(tree.identityOf(item.index));
    const auto isWeight = [&](std::size_t tensor) { return weights.contains(tree.identityOf(tensor)); };
    return item.kind == Item::Kind::Module ? holders[item.index]
                                           : std::ranges::any_of(tree.modules()[item.index].tensors, isWeight);
}

/// Leaves out the items that no format reaches, unless that is all of them: resolving the plan then says why.
std::vector<Item> itemsWithLayers(const ModuleTree& tree, const Plan& plan, const std::vector<Item>& items)
{
    std::set<std::size_t> weights;
    std::vector<bool> holders(tree.modules().size());
    for (const LinearLayer& layer : linearLayersOf(tree, plan.saved)) {
        if (!layer.weight)
            continue;
        weights.insert(*layer.weight);
        for (std::size_t module = tree.ownerOf(*layer.weight); !holders[module]; module = tree.modules()[module].parent)
            holders[module] = true;
    }
    std::vector<Item> kept = items;
    std::erase_if(kept, [&](Item item) { return !holdsLayer(tree, item, holders, weights); });
    return kept.empty() ? items : kept;
}

/// Drops the rules whose format no layer has any more. Those that were saved with their resolution have to stay.
void dropOverriddenFormats(Plan& plan, const Resolution& resolution)
{
    std::set<LowBitFormat> used;
    for (const auto& [weight, quantisation] : resolution.formats)
        used.insert(quantisation.format);
    const auto isOverridden = [&](const Rule& rule) {
        const std::optional<LowBitFormat> format = rule.precision.format();
        return format && !used.contains(*format);
    };
    const auto editable = plan.rules.begin() + static_cast<std::ptrdiff_t>(plan.saved.ruleCount);
    plan.rules.erase(std::remove_if(editable, plan.rules.end(), isOverridden), plan.rules.end());
}

} // namespace

PlanState::Edit editToMove(const ModuleTree& tree, const PlanState& plan, const std::vector<Item>& items,
                           Precision precision)
{
    const bool isFormat = precision.format().has_value();
    Plan moved = plan.current();
    std::vector<std::size_t> ownCode, modules, tensors;
    std::map<LowBitFormat, std::vector<std::size_t>> keptFormats;
    for (const Item item : isFormat ? itemsWithLayers(tree, moved, items) : items) {
        if (item.kind == Item::Kind::OwnCode) {
            ownCode.push_back(item.index);
        } else if (item.part == (isFormat ? Item::Part::Unquantised : Item::Part::Quantised)) {
            std::ranges::copy(plan.formats().layersIn(item.index, !isFormat), std::back_inserter(modules));
        } else if (plan.isMovable(item)) {
            (item.kind == Item::Kind::Module ? modules : tensors).push_back(item.index);
            if (item.part != Item::Part::Unquantised)
                continue;
            for (const LowBitFormat& format : plan.formats().in(item.index)) // a dtype's rule takes them off
                std::ranges::copy(plan.formats().holdersOf(format, item.index),
                                  std::back_inserter(keptFormats[format]));
        }
    }
    moveOwnCode(tree, plan.resolution(), ownCode, precision, moved);
    moved.assign(fewMatches(tree, modules, tensors), precision);
    for (const auto& [format, holders] : keptFormats)
        moved.assign(fewMatches(tree, holders, {}), format);
    PlanState::Edit edit{plan.withoutUnmatchedInputs(std::move(moved))};
    edit.resolution = resolve(edit.plan, tree);
    if (!plan.current().hasFormats())
        return edit;

    // Taking a format off all its layers needs no new rule, if they have the dtype already.
    dropOverriddenFormats(edit.plan, edit.resolution);
    Plan shorter = plan.current();
    dropOverriddenFormats(shorter, edit.resolution);
    if (shorter.rules.size() < plan.current().rules.size()) {
        if (Resolution resolution = resolve(shorter, tree); PlanState::isAlike(resolution, edit.resolution))
            return {std::move(shorter), std::move(resolution)};
    }
    return edit;
}

} // namespace halfwise
