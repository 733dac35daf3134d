#include "core/search/ErrorModel.h"

#include "core/base/Text.h"
#include "core/numeric/Statistics.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// Inserts a unit into a sorted list. Returns false if the list had it already.
bool insertSorted(std::vector<std::size_t>& units, std::size_t unit)
{
    const auto place = std::lower_bound(units.begin(), units.end(), unit);
    const bool isNew = place == units.end() || *place != unit;
    if (isNew)
        units.insert(place, unit);
    return isNew;
}

} // namespace

ErrorModel::ErrorModel(const Units& units, const SearchGoal& goal)
    : m_units(units), m_goal(goal), m_needs(units.size()), m_operations(units.size()), m_crossings(units.size())
{
    // Weights are the same on any data, so they need no headroom. One that no step reads would still overflow in the
    // export.
    const std::vector<StoredTensor>& tensors = units.tree().tensors();
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        if (const StoredTensor& tensor = tensors[index]; tensor.isConvertible() && !tensor.tiedTo)
            checkRange(units.ofTensor(index), scanTensor(tensor.data).absMax(), 1, "reaches", "in " + tensor.name);
    }
}

void ErrorModel::add(const Program& reference, const Program& narrow, const Probe& probe)
{
    ++m_batches;
    std::vector<Lineage> lineages(reference.slots.size());
    for (std::size_t index = 0; index < lineages.size(); ++index) {
        const Slot& slot = reference.slots[index];
        lineages[index].maker = slot.kind == Slot::Kind::Input ? "an input" : "a constant";
        if (slot.kind == Slot::Kind::Weight) {
            lineages[index] = {{m_units.ofTensor(slot.index)}, m_units.tree().tensors()[slot.index].name};
            addTerm({}, m_units.ofTensor(slot.index), probe.slots[index]);
        }
    }
    const Counterparts counterparts = reference.counterpartsIn(narrow);
    for (std::size_t index = 0; index < reference.steps.size(); ++index) {
        const Step& step = reference.steps[index];
        if (!step.operation)
            addBoundary(step, probe, lineages);
        else if (step.call != 0)
            addOperation(step, counterparts[index] ? &narrow.steps[*counterparts[index]] : nullptr, probe.steps[index],
                         probe, lineages);
        for (const std::size_t slot : step.releases)
            lineages[slot] = {};
    }
}

void ErrorModel::addOperation(const Step& step, const Step* counterpart, Probe::Work work, const Probe& probe,
                              std::vector<Lineage>& lineages)
{
    const std::size_t unit = m_units.ofModule(step.module);
    const Lineage before = step.operands.empty() ? Lineage() : lineages[step.operands[0]];
    const bool computes = work == Probe::Work::Computes || work == Probe::Work::Decides;
    const bool staysWide =
        !counterpart ? !computes && before.staysWide
                     : !counterpart->retype && !isHalf(counterpart->operation->tracedDType.value_or(m_goal.target));
    const bool isNew =
        computes || (work == Probe::Work::Casts &&
                     (before.staysWide || (!step.operands.empty() && !probe.slots[step.operands[0]].isMeasured)));
    for (const std::size_t result : step.results) {
        const ProbedValue& rounding = probe.slots[result];
        if (!rounding.isMeasured)
            continue;
        Lineage& lineage = lineages[result];
        lineage = isNew ? Lineage{{}, moduleLabel(m_units.tree().modules()[step.module].path)} : before;
        insertSorted(lineage.units, unit);
        lineage.staysWide = staysWide;
        m_operations[unit] += isNew && !staysWide ? 1 : 0;
        if (staysWide)
            continue;
        checkRange(unit, rounding.peak, m_goal.headroom, "reaches", fmt::format("at {}", step.operatorName()));
        if (isNew)
            addTerm({}, unit, rounding);
    }
}

void ErrorModel::addBoundary(const Step& step, const Probe& probe, std::vector<Lineage>& lineages)
{
    const bool enters = step.kind == Step::Kind::Enter;
    const std::size_t sender = m_units.ofModule(enters ? step.caller : step.module);
    const std::size_t receiver = m_units.ofModule(enters ? step.module : step.caller);
    for (std::size_t i = 0; i < step.results.size(); ++i) {
        const ProbedValue& rounding = probe.slots[step.results[i]];
        const Lineage& before = lineages[step.operands[i]];
        Lineage& lineage = lineages[step.results[i]] = before;
        if (!rounding.isMeasured)
            continue;
        if (sender != receiver) {
            ++m_crossings[sender][receiver];
            ++m_crossings[receiver][sender];
        }
        if (!insertSorted(lineage.units, receiver))
            continue;
        addTerm(before.units, receiver, rounding);
        checkRange(receiver, rounding.peak, m_goal.headroom, "takes", "from " + lineage.maker);
        if (rounding.holdsMask)
            m_maskCarriers.insert(receiver);
    }
}

void ErrorModel::addTerm(const std::vector<std::size_t>& wide, std::size_t narrow, const ProbedValue& rounding)
{
    if (rounding.squaredError == 0)
        return;
    const auto [known, isNew] = m_termIndex.try_emplace({wide, narrow}, m_terms.size());
    Term& term = isNew ? m_terms.emplace_back(Term{wide, narrow}) : m_terms[known->second];
    for (std::size_t output = 0; output < term.effect.size(); ++output)
        term.effect.at(output) += rounding.effect.at(output);
    term.unseen += rounding.effect == Effect() || rounding.leadsToDecision ? rounding.squaredError : 0;
}

void ErrorModel::checkRange(std::size_t unit, double peak, double headroom, std::string_view verb,
                            std::string_view place)
{
    const double limit = limitsOf(m_goal.target).largest;
    if (peak * headroom <= limit || peak <= m_needs[unit].peak)
        return;
    m_needs[unit] = {fmt::format("{} {} {}; {} ends at {}{}", verb, formatNumber(peak, 2), place,
                                 dtypeName(m_goal.target), formatNumber(limit),
                                 peak > limit ? "" : fmt::format(", under {} times that", formatNumber(headroom))),
                     peak};
}

bool ErrorModel::require(std::size_t unit, std::string reason)
{
    if (!need(unit).empty())
        return false;
    m_needs[unit].reason = std::move(reason);
    return !m_units[unit].pinned;
}

bool ErrorModel::requireMaskCarriers()
{
    bool any = false;
    for (const std::size_t unit : m_maskCarriers)
        any = require(unit, fmt::format("takes a mask that a cast to {} makes infinite", dtypeName(m_goal.target))) ||
              any;
    return any;
}

void ErrorModel::attribute(const Assignment& assignment, double measured)
{
    double unseen = 0;
    for (const Term& term : m_terms)
        unseen += isActive(term, assignment) ? term.unseen / static_cast<double>(m_batches) : 0;
    if (unseen > 0)
        m_unseenWeight += std::max(0.0, measured * measured - std::pow(estimate(assignment), 2)) / unseen;
}

Effect ErrorModel::effectOf(const Term& term) const
{
    // An error above 100% says no more, and would swamp the others in a running sum.
    Effect effect = term.effect;
    for (double& output : effect)
        output = std::min(1.0, (output + m_unseenWeight * term.unseen) / static_cast<double>(m_batches));
    return effect;
}

bool ErrorModel::isActive(const Term& term, const Assignment& assignment)
{
    return !assignment[term.narrow] &&
           std::all_of(term.wide.begin(), term.wide.end(), [&](std::size_t unit) { return assignment[unit]; });
}

double ErrorModel::estimate(const Assignment& assignment) const
{
    Effect sum{};
    for (const Term& term : m_terms) {
        const Effect effect = isActive(term, assignment) ? effectOf(term) : Effect();
        std::transform(sum.begin(), sum.end(), effect.begin(), sum.begin(), std::plus());
    }
    return std::sqrt(*std::max_element(sum.begin(), sum.end()));
}

} // namespace halfwise
