#include "core/analysis/detectors/Detector.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// Reports `nan`: a step makes NaN from operands that hold none, or the outputs are not finite for no known cause.
struct NanDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const StepMeasurement& measured = context.pass.steps[index];
        StepState& state = context.states[index];
        if (measured.results.nans == 0 || state.inheritsError || state.madeError || !measured.diagnosis ||
            measured.diagnosis->nanOperands)
            return;
        const StepMeasurement* reference = context.pass.referenceOf(index);
        if (reference ? reference->results.nans > 0 : !isHalf(measured.dtype))
            return;
        const Step& step = context.pass.program.steps[index];
        Finding& finding =
            context.log.record({FindingKind::Nan, Severity::Error, step, index, measured.results.nans}).finding;
        finding.message =
            fmt::format("{} makes NaN from {} {} values, as 0 / 0 or inf - inf do.", actorOf(finding),
                        measured.diagnosis->finiteOperands ? "finite" : "infinite", dtypeName(measured.dtype));
        finding.edits.merge(context.advisor().forOwnCode(index));
        state.madeError = true;
    }

    /// Makes sure that outputs with inf or NaN never pass for safe, whatever the other detectors have missed.
    void inspectPass(PassContext& context) override
    {
        const MeasuredPass& pass = context.pass;
        const auto isInvalid = [](const MeasuredOutput& output) { return output.invalid > 0; };
        Finding finding{FindingKind::Nan, Severity::Error};
        if (pass.hasNonFiniteOutputs && pass.referenceSteps)
            finding.message =
                "The outputs hold inf or NaN and the reference's do not, though no one operation was seen to cause it.";
        else if (pass.inference && !pass.referenceSteps && std::ranges::any_of(pass.inference->outputs, isInvalid))
            finding.message =
                "The outputs hold inf or NaN. A run with a reference shows whether precision is the cause.";
        else if (pass.inference && pass.inference->hasNonFiniteLoss)
            finding.message = "The loss function gives inf or NaN on these outputs, and not on the reference's.";
        if (!finding.message.empty() && !context.log.hasError())
            context.log.add(finding, pass.steps.size());
    }
};

} // namespace

std::unique_ptr<Detector> makeNanDetector()
{
    return std::make_unique<NanDetector>();
}

} // namespace halfwise
