#include "core/analysis/OutputStatistics.h"

#include "core/analysis/Dataflow.h"
#include "core/checkpoint/names/NameWords.h"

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

} // namespace

void OutputStatistics::add(const MeasuredPass& pass)
{
    for (std::size_t index = 0; pass.inference && index < pass.inference->outputs.size(); ++index) {
        const MeasuredOutput& measured = pass.inference->outputs[index];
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

std::vector<OutputReport> OutputStatistics::outputs() const
{
    std::vector<OutputReport> reports;
    for (const Output& output : m_outputs)
        reports.push_back(output.report);
    return reports;
}

const IntegerDifference* OutputStatistics::integersOf(const std::string& name) const
{
    const auto output = std::ranges::find(m_outputs, name, [](const Output& known) { return known.report.name; });
    return output != m_outputs.end() && output->integers ? &*output->integers : nullptr;
}

} // namespace halfwise
