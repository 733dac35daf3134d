#include "core/analysis/fixes/FixAdvisor.h"

#include "core/analysis/Dataflow.h"
#include "core/graph/Carriers.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns whether autocast casts a step's operands down, as it does for products. Other operators keep or widen them.
bool isLoweredByAutocast(const Step& step)
{
    constexpr std::array kNameParts{"linear", "conv",      "mm",    "mv",   "matmul", "einsum", "dot",
                                    "addr",   "attention", "prelu", "lstm", "gru",    "rnn"};
    return std::ranges::any_of(
        kNameParts, [&](const char* part) { return step.operatorName().find(part) != std::string_view::npos; });
}

} // namespace

Edits FixAdvisor::forOverflow(std::size_t step) const
{
    const double limit = limitsOf(m_pass.steps[step].dtype).largest / kLeastHeadroom;
    return movePathToWiderDType(step, [limit](const Statistics& values) { return reachesBeyond(values, limit); });
}

Edits FixAdvisor::forUnderflow(std::size_t step) const
{
    const double limit = limitsOf(m_pass.steps[step].dtype).smallestNormal;
    return movePathToWiderDType(
        step, [limit](const Statistics& values) { return values.squares > 0 && values.rms() < limit; });
}

Edits FixAdvisor::forChoice(std::size_t step) const
{
    Edits edits;
    for (const std::size_t module : modulesBehindChoice(m_pass.program, m_tree, step)) {
        if (isHalf(m_resolution.dtypeOf(module)))
            moveToWiderDType(module, m_resolution.dtypeOf(module), edits);
        leaveAutocast(module, m_resolution.autocast, edits);
    }
    return edits;
}

Edits FixAdvisor::forInput(const InputCast& cast, std::optional<std::size_t> step) const
{
    const Program& program = m_pass.program;
    Edits edits{{Edit::Reach::Input, widerThan(cast.dtype).value_or(cast.dtype), cast.name}};
    if (!step)
        return edits;
    // The rule for the input takes it through the root, which need not be wide unless it computes with it.
    std::vector<bool> onTheWay = dependentsOf(program, *m_pass.inference->storages, cast.slot).slots;
    const Step& entry = *std::ranges::find(program.steps, Step::Kind::Enter, &Step::kind);
    for (const std::size_t slot : entry.results)
        onTheWay[slot] = false;
    for (const std::size_t module :
         modulesLeadingTo(program, *step, [&](const Step&, std::size_t slot) { return onTheWay[slot]; }))
        moveToWiderDType(module, cast.dtype, edits);
    return edits;
}

Edits FixAdvisor::forOwnCode(std::size_t step) const
{
    Edits edits;
    const std::size_t module = m_pass.program.steps[step].module;
    const bool measured = m_pass.steps[step].results.count > 0;
    moveToWiderDType(module, measured ? m_pass.steps[step].dtype : m_resolution.dtypeOf(module), edits);
    leaveAutocast(module, m_pass.program.steps[step].autocast, edits);
    return edits;
}

Edits FixAdvisor::forPrecisionLoss(std::size_t module, std::size_t step, DType narrow) const
{
    const std::string& path = m_tree.modules()[module].path;
    const DType own = m_resolution.dtypeOf(module);
    const std::optional<DType> autocast = m_pass.program.steps[step].autocast;
    Edits edits;
    if (autocast && autocast == m_resolution.autocast)
        edits.insert(Edit::leavingAutocast(Edit::Reach::Subtree, path));
    if (const auto wider = widerThan(narrow); wider && (!autocast || (!edits.empty() && isHalf(own))))
        edits.insert({Edit::Reach::Subtree, std::max(*wider, own), path});
    return edits;
}

Edits FixAdvisor::forRepair(std::size_t index, const Repair& repair) const
{
    const Step& step = m_pass.program.steps[index];
    const DType own = m_resolution.dtypeOf(step.module);
    Edits edits;
    if (repair.kind != FindingKind::DTypeMismatch) {
        if (own != DType::Fp32)
            edits.insert({Edit::Reach::OwnCode, DType::Fp32, m_tree.modules()[step.module].path});
        leaveAutocast(step.module, step.autocast, edits);
        return edits;
    }
    std::vector<std::size_t> weights;
    std::multiset<DType> activations(repair.operands.begin(), repair.operands.end());
    for (const std::size_t operand : step.operands) {
        if (const Slot& slot = m_pass.program.slots[operand]; slot.kind == Slot::Kind::Weight) {
            if (activations.extract(m_resolution.tensors[slot.index]))
                weights.push_back(slot.index);
        }
    }

    // The odd one out is an input that a rule names, a weight, or else something that the module's code made.
    const DType root = m_resolution.dtypeOf(ModuleTree::kRoot);
    for (const auto& [name, dtype] : m_resolution.inputs) {
        if (dtype != root && dtype != own && activations.contains(dtype))
            edits.insert({Edit::Reach::Input, root, name});
    }
    const DType first = activations.empty() ? own : *activations.begin();
    if (edits.empty() && activations.count(first) == activations.size() && (first == own || step.autocast)) {
        for (const std::size_t weight : weights) {
            if (m_resolution.tensors[weight] != first)
                edits.insert({Edit::Reach::Tensor, first, m_tree.tensors()[weight].name});
        }
    }
    if (edits.empty() && !repair.operands.empty()) {
        const DType widest = *std::max_element(repair.operands.begin(), repair.operands.end());
        edits.insert({Edit::Reach::OwnCode, std::max(widest, DType::Fp32), m_tree.modules()[step.module].path});
    }
    return edits;
}

Edits FixAdvisor::movePathToWiderDType(std::size_t index, const IsOutOfRange& isOutOfRange) const
{
    const Step& step = m_pass.program.steps[index];
    Edits edits;
    const DType narrow = m_pass.steps[index].dtype;
    const auto widen = [&](const Step& carrier, bool mayLeaveAutocast) {
        moveToWiderDType(carrier.module, narrow, edits);
        if (!carrier.operation)
            moveToWiderDType(carrier.caller, narrow, edits);
        else if (mayLeaveAutocast)
            leaveAutocast(carrier.module, narrow, edits);
    };
    widen(step, step.autocast.has_value());
    if (const auto counterpart = m_pass.counterparts ? (*m_pass.counterparts)[index] : std::nullopt) {
        // The reference shows the true values, where the plan's are inf or NaN from the first failure on.
        const auto makesOutOfRange = [&](std::size_t at) { return isOutOfRange((*m_pass.referenceSteps)[at].results); };
        for (const std::size_t position : carriersOf(*m_pass.referenceProgram, {*counterpart}, makesOutOfRange).steps) {
            const Step& carrier = m_pass.referenceProgram->steps[position];
            widen(carrier, isLoweredByAutocast(carrier));
        }
    }
    return edits;
}

void FixAdvisor::moveToWiderDType(std::size_t module, DType narrow, Edits& edits) const
{
    // A module of another dtype got this one from autocast or from its own code, which no rule changes.
    if (const auto wider = widerThan(narrow); wider && m_resolution.dtypeOf(module) == narrow)
        edits.insert({Edit::Reach::OwnCode, *wider, m_tree.modules()[module].path});
}

void FixAdvisor::leaveAutocast(std::size_t module, std::optional<DType> narrow, Edits& edits) const
{
    const Module& own = m_tree.modules()[module];
    if (narrow && m_resolution.autocastOf(module) == narrow) // a leaf's name alone makes the plainer match
        edits.insert(
            Edit::leavingAutocast(own.children.empty() ? Edit::Reach::Subtree : Edit::Reach::OwnCode, own.path));
}

} // namespace halfwise
