#include "core/analysis/detectors/Detector.h"

namespace halfwise {
namespace {

/// Reports `path_changed`: under the plan, the model's code would take another branch than the captured one.
struct PathChangedDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        if (!context.pass.steps[index].guardFailed || context.states[index].inheritsError)
            return;
        context.warn(
            FindingKind::PathChanged, index, 1,
            "The model's code would take another branch here than the captured one, which this run still follows.",
            context.advisor().forOwnCode(index));
        context.states[index].isExplained = true;
    }
};

} // namespace

std::unique_ptr<Detector> makePathChangedDetector()
{
    return std::make_unique<PathChangedDetector>();
}

} // namespace halfwise
