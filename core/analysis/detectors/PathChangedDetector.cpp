#include "core/analysis/detectors/Detector.h"

namespace halfwise {
namespace {

std::string whatChanges(const Guard& guard)
{
    if (guard.kind == Guard::Kind::Device)
        return "The model's code asks for its device here, and was recorded on another one than this run's.";
    if (guard.kind == Guard::Kind::DType)
        return "The model's code reads the dtype of a weight here, which under this plan is not the recorded one. "
               "Run the model's source to see what it does then.";
    if (guard.isOnFloats())
        return "Code outside PyTorch would get other values here than the recorded ones, whose results this run still "
               "uses.";
    return "The model's code would take another branch here than the captured one, which this run still follows.";
}

/// Reports `path_changed`: under the plan, the model's code would read something else than when it was recorded.
struct PathChangedDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        if (!context.pass.steps[index].guardFailed || context.states[index].inheritsError)
            return;
        const Guard guard = context.pass.program.steps[index].operation->guard.value_or(Guard());
        // No edit of the plan brings a device back, and a wider dtype brings back no weight's.
        const bool isEditable = guard.kind != Guard::Kind::Device && guard.kind != Guard::Kind::DType;
        const auto* inference = context.pass.inference;
        const bool endsPass = inference && inference->refusal;
        Finding& finding = context.warn(
            FindingKind::PathChanged, index, 1,
            whatChanges(guard) + (endsPass ? " The pass ends later, since " + inference->refusal->message : ""),
            isEditable ? context.advisor().forOwnCode(index) : Edits());
        if (endsPass)
            finding.severity = Severity::Error;
        context.states[index].isExplained = true;
    }
};

} // namespace

std::unique_ptr<Detector> makePathChangedDetector()
{
    return std::make_unique<PathChangedDetector>();
}

} // namespace halfwise
