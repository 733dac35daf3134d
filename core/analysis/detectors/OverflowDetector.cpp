#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

std::string overflowMessage(const Finding& finding, DType dtype, double peak)
{
    const double limit = limitsOf(dtype).largest;
    std::string message =
        peak > limit ? fmt::format("{} reaches {}, and {} ends at {}.", actorOf(finding), formatNumber(peak),
                                   dtypeName(dtype), formatNumber(limit))
                     : fmt::format("{} makes infinity from finite {} values.", actorOf(finding), dtypeName(dtype));
    if (finding.severity == Severity::Note)
        message += " The module's result is right all the same.";
    return message;
}

/// Reports `overflow`: a step makes infinity from finite values. It is only a note if the module's result stays right.
struct OverflowDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const std::uint64_t count = context.pass.overflowsAt(index);
        const StepMeasurement& measured = context.pass.steps[index];
        StepState& state = context.states[index];
        if (count == 0 || !measured.diagnosis || (state.inheritsError && !measured.diagnosis->finiteOperands))
            return;

        const Step& step = context.pass.program.steps[index];
        const bool isHarmless = context.harmlessCalls.contains(step.call);
        FindingLog::Entry& entry =
            context.log.record({FindingKind::Overflow, isHarmless ? Severity::Note : Severity::Error, step, index,
                                count, state.inheritsError || isHarmless});
        if (entry.finding.module == context.pathOf(step.module)) {
            entry.dtype = measured.dtype;
            entry.worst = std::max(entry.worst, measured.diagnosis->peak);
        }
        context.blameInputs(index, entry.finding, [](const InputCast& cast) { return cast.overflowed > 0; });
        if (!isHarmless) {
            entry.finding.edits.merge(context.advisor().forOverflow(index));
            state.madeError = true;
        } else if (entry.finding.severity == Severity::Note) {
            entry.finding.edits.clear();
        }
    }

    void finish(RunContext& context) override
    {
        for (FindingLog::Entry& entry : context.log.entries()) {
            if (entry.finding.kind == FindingKind::Overflow)
                entry.finding.message = overflowMessage(entry.finding, entry.dtype, entry.worst);
        }
    }
};

} // namespace

std::unique_ptr<Detector> makeOverflowDetector()
{
    return std::make_unique<OverflowDetector>();
}

} // namespace halfwise
