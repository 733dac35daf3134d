#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Reports `underflow`: a step flushes values to zero that held a notable share of its result.
struct UnderflowDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const StepMeasurement& measured = context.pass.steps[index];
        const auto& diagnosis = measured.diagnosis;
        const bool flushes = diagnosis && diagnosis->flushedShare > kNotableFlushedShare;
        if (!flushes || context.states[index].inheritsError)
            return;
        Finding& finding = context.warn(FindingKind::Underflow, index, diagnosis->flushedToZero, {},
                                        context.advisor().forUnderflow(index));
        context.blameInputs(index, finding,
                            [](const InputCast& cast) { return cast.flushedShare > kNotableFlushedShare; });
        if (finding.module == context.pathOf(context.pass.program.steps[index].module))
            finding.message =
                fmt::format("{} flushes values to zero that held {}% of its result's norm. {} begins at {}.",
                            actorOf(finding), formatNumber(diagnosis->flushedShare * 100), dtypeName(measured.dtype),
                            formatNumber(limitsOf(measured.dtype).smallestSubnormal, 2));
        context.states[index].isExplained = true;
    }
};

} // namespace

std::unique_ptr<Detector> makeUnderflowDetector()
{
    return std::make_unique<UnderflowDetector>();
}

} // namespace halfwise
