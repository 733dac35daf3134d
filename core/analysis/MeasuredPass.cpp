#include "core/analysis/MeasuredPass.h"

#include <algorithm>

namespace halfwise {

const StepMeasurement* MeasuredPass::referenceOf(std::size_t step) const
{
    const std::optional<std::size_t> counterpart = counterparts ? (*counterparts)[step] : std::nullopt;
    return counterpart ? &(*referenceSteps)[*counterpart] : nullptr;
}

std::uint64_t MeasuredPass::overflowsAt(std::size_t step) const
{
    const StepMeasurement& measured = steps[step];
    if (!measured.diagnosis)
        return 0;
    const StepMeasurement* reference = program.steps[step].operation ? referenceOf(step) : nullptr;
    if (!reference || !measured.diagnosis->finiteOperands)
        return measured.diagnosis->roundedToInfinity;
    // This also counts what a wider dtype would not have saved, such as a division by a value flushed to zero.
    const std::uint64_t infinities = measured.results.infinities;
    return infinities - std::min(infinities, reference->results.infinities);
}

std::set<std::size_t> MeasuredPass::overflowingCalls() const
{
    std::set<std::size_t> calls;
    for (std::size_t step = 0; step < steps.size(); ++step) {
        if (overflowsAt(step) > 0)
            calls.insert(program.steps[step].call);
    }
    return calls;
}

} // namespace halfwise
