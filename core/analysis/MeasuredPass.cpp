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

bool MeasuredPass::overflowMisleadsChildOf(std::size_t call) const
{
    constexpr double kRuined = 0.5;
    std::vector<std::size_t> open;
    bool hasOverflowed = false;
    for (std::size_t index = 0; index < steps.size(); ++index) {
        const Step& step = program.steps[index];
        const double error = steps[index].error.value_or(0);
        const bool isWrong = std::isfinite(error) && error > kRuined;
        if (step.kind == Step::Kind::Enter && isWrong && (step.call == call || (!open.empty() && open.back() == call)))
            return hasOverflowed; // before the overflow, something else is the cause
        if (step.kind == Step::Kind::Enter)
            open.push_back(step.call);
        else if (step.kind == Step::Kind::Leave)
            open.pop_back();
        hasOverflowed = hasOverflowed || (step.call == call && overflowsAt(index) > 0);
    }
    return false;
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
