#include "core/analysis/Dataflow.h"
#include "core/analysis/FailureSites.h"
#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// Returns the name of a weight or an input among the step's operands that holds inf or NaN as it is stored, if there
/// is one.
std::string invalidOperand(const Program& program, const Step& step, const ModuleTree& tree,
                           const std::vector<BatchInput>& inputs)
{
    const auto isInvalid = [](const TensorData& data) {
        return isPlanDType(data.dtype) && !scanTensor(data).allFinite();
    };
    for (const std::size_t operand : step.operands) {
        const Slot& slot = program.slots[slotBeforeBoundaries(program, operand)];
        if (slot.kind == Slot::Kind::Weight && isInvalid(tree.tensors()[slot.index].data))
            return tree.tensors()[slot.index].name;
        if (slot.kind == Slot::Kind::Input && isInvalid(inputs[slot.index].data))
            return "the input " + inputs[slot.index].name;
    }
    return {};
}

/// Returns the finding and the step at which it begins, if the reference's outputs hold NaN or +inf.
std::optional<std::pair<Finding, std::size_t>> findInvalidReference(const MeasuredPass& pass, const ModuleTree& tree)
{
    if (!pass.inference || !pass.referenceProgram)
        return std::nullopt;
    const Program& program = *pass.referenceProgram;
    Finding finding{FindingKind::ReferenceNonfinite, Severity::Error};
    std::vector<std::size_t> slots;
    std::vector<std::string> names;
    for (std::size_t index = 0; index < std::min(pass.inference->outputs.size(), program.outputs.size()); ++index) {
        if (const std::uint64_t count = pass.inference->outputs[index].referenceInvalid; count > 0) {
            finding.count += count;
            slots.push_back(program.outputs[index]);
            names.push_back(OutputReport{program.outputNames[index]}.label());
        }
    }
    if (slots.empty())
        return std::nullopt;
    finding.message = fmt::format("Even in {}, inf or NaN reaches {}, so no plan can fix it.",
                                  dtypeName(pass.referenceDType), listing(names, 3));

    // A mask's infinity is in order until an operation makes NaN of it.
    std::vector<FailureSite> faults = findFailureSites(program, *pass.referenceSteps, slots);
    std::erase_if(faults, [&](const FailureSite& fault) { return (*pass.referenceSteps)[fault.step].guardFailed; });
    auto first = std::ranges::find_if(
        faults, [&](const FailureSite& fault) { return (*pass.referenceSteps)[fault.step].results.nans > 0; });
    first = first == faults.end() ? faults.begin() : first;
    if (first == faults.end()) {
        finding.message += " Check the weights and the inputs.";
        return std::pair(finding, std::size_t{0});
    }
    const Step& step = program.steps[first->step];
    const std::string operand = invalidOperand(program, step, tree, *pass.inference->inputs);
    finding.module = tree.modules()[step.module].path;
    finding.op = step.operatorName();
    finding.source = step.source;
    finding.message += operand.empty() ? fmt::format(" It begins at {}. Check the weights and the inputs.", finding.op)
                                       : fmt::format(" It begins with {}, which holds inf or NaN as stored.", operand);
    const auto counterpart = std::ranges::find(*pass.counterparts, first->step);
    return std::pair(finding, static_cast<std::size_t>(counterpart - pass.counterparts->begin()));
}

/// Reports `reference_nonfinite`: the model makes inf or NaN even in the reference's dtype.
struct InvalidReferenceDetector : Detector {
    void inspectPass(PassContext& context) override
    {
        const auto invalid = findInvalidReference(context.pass, context.tree);
        if (!invalid)
            return;
        if (FindingLog::Entry* known = context.log.find(FindingKind::ReferenceNonfinite))
            known->finding.count += invalid->first.count;
        else
            context.log.add(invalid->first, invalid->second);
    }
};

} // namespace

std::unique_ptr<Detector> makeInvalidReferenceDetector()
{
    return std::make_unique<InvalidReferenceDetector>();
}

} // namespace halfwise
