#include "core/analysis/OutputAnalysis.h"

#include "core/analysis/Dataflow.h"
#include "core/analysis/Faults.h"
#include "core/base/Text.h"
#include "core/checkpoint/NameWords.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// A loss lies near zero when the model does well, so its relative error says little about the model.
bool isLoss(const Program& program, std::size_t output)
{
    const auto namesLoss = [](std::string_view name) {
        return hasWord(name, {"loss", "losses"}) || mentions(name, {"cross_entropy"});
    };
    if (program.outputs[output] == program.loss || namesLoss(program.outputNames[output]))
        return true;
    const std::size_t slot = slotBeforeBoundaries(program, program.outputs[output]);
    return std::ranges::any_of(program.steps, [&](const Step& step) {
        return std::ranges::count(step.results, slot) > 0 && namesLoss(step.operatorName());
    });
}

/// The name of a weight or an input among the step's operands that holds inf or NaN as it is stored, if there is one.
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

} // namespace

void OutputAnalysis::add(const MeasuredPass& pass)
{
    for (std::size_t index = 0; pass.ends && index < pass.ends->outputs.size(); ++index) {
        const MeasuredOutput& measured = pass.ends->outputs[index];
        const std::string& name = pass.program.outputNames[index];
        auto output = std::ranges::find(m_outputs, name, [](const Output& known) { return known.report.name; });
        if (output == m_outputs.end())
            output = m_outputs.insert(output, Output{OutputReport{name, isLoss(pass.program, index)}});
        output->report.error = worseError(output->report.error, measured.error);
        output->values += measured.values;
        if (measured.finite || !measured.reshaped.empty() || std::isfinite(measured.error.value_or(0)))
            output->finiteError = worseError(output->finiteError, measured.error);
        if (output->reshaped.empty())
            output->reshaped = measured.reshaped;
        if (measured.integers) {
            IntegerDifference& sum = output->integers ? *output->integers : output->integers.emplace();
            sum.merge(*measured.integers);
            output->report.changed = sum.share();
        }
    }
}

std::vector<OutputReport> OutputAnalysis::outputs() const
{
    std::vector<OutputReport> reports;
    for (const Output& output : m_outputs)
        reports.push_back(output.report);
    return reports;
}

const IntegerDifference* OutputAnalysis::integersOf(const std::string& name) const
{
    const auto output = std::ranges::find(m_outputs, name, [](const Output& known) { return known.report.name; });
    return output != m_outputs.end() && output->integers ? &*output->integers : nullptr;
}

std::optional<Finding> OutputAnalysis::wrongResult() const
{
    std::vector<const Output*> wrong;
    for (const Output& output : m_outputs) {
        if (!output.report.isLoss && output.finiteError > kDoubtfulOutputError)
            wrong.push_back(&output);
    }
    if (wrong.empty())
        return std::nullopt;
    std::stable_sort(wrong.begin(), wrong.end(), [](auto a, auto b) { return a->finiteError > b->finiteError; });

    Finding finding{FindingKind::ResultWrong,
                    wrong[0]->finiteError > kWrongOutputError ? Severity::Error : Severity::Warning};
    std::vector<std::string> clauses;
    for (const Output* output : wrong) {
        const double error = output->finiteError.value_or(0);
        clauses.push_back(fmt::format("{} {}", output->report.label(),
                                      !output->reshaped.empty() ? output->reshaped
                                      : std::isfinite(error)    ? fmt::format("is {} off", errorText(error))
                                                                : "is not zero as in the reference"));
        finding.count += output->values;
    }
    finding.message = fmt::format("The result is finite and far from the reference: {}.", listing(clauses, 4));
    return finding;
}

std::optional<std::pair<Finding, std::size_t>> findInvalidReference(const MeasuredPass& pass, const ModuleTree& tree)
{
    if (!pass.ends || !pass.referenceProgram)
        return std::nullopt;
    const Program& program = *pass.referenceProgram;
    Finding finding{FindingKind::ReferenceNonfinite, Severity::Error};
    std::vector<std::size_t> slots;
    std::vector<std::string> names;
    for (std::size_t index = 0; index < std::min(pass.ends->outputs.size(), program.outputs.size()); ++index) {
        if (const std::uint64_t count = pass.ends->outputs[index].referenceInvalid; count > 0) {
            finding.count += count;
            slots.push_back(program.outputs[index]);
            names.push_back(OutputReport{program.outputNames[index]}.label());
        }
    }
    if (slots.empty())
        return std::nullopt;
    finding.message = fmt::format("Even in {}, inf or NaN reaches {}, so no plan can mend it.",
                                  dtypeName(pass.referenceDType), listing(names, 3));

    // A mask's infinity is in order until an operation makes NaN of it.
    std::vector<Fault> faults = faultsIn(program, *pass.referenceSteps, slots);
    std::erase_if(faults, [&](const Fault& fault) { return (*pass.referenceSteps)[fault.step].guardFailed; });
    auto first = std::ranges::find_if(
        faults, [&](const Fault& fault) { return (*pass.referenceSteps)[fault.step].results.nans > 0; });
    first = first == faults.end() ? faults.begin() : first;
    if (first == faults.end()) {
        finding.message += " Check the weights and the inputs.";
        return std::pair(finding, std::size_t{0});
    }
    const Step& step = program.steps[first->step];
    const std::string operand = invalidOperand(program, step, tree, *pass.ends->inputs);
    finding.module = tree.modules()[step.module].path;
    finding.op = step.operatorName();
    finding.source = step.source;
    finding.message += operand.empty() ? fmt::format(" It begins at {}. Check the weights and the inputs.", finding.op)
                                       : fmt::format(" It begins with {}, which holds inf or NaN as stored.", operand);
    const auto twin = std::ranges::find(*pass.counterparts, first->step);
    return std::pair(finding, static_cast<std::size_t>(twin - pass.counterparts->begin()));
}

} // namespace halfwise
