#include "app/gui/state/CurrentVerdict.h"

namespace halfwise {

std::optional<PlanVerdict> verdictOnPlan(const WindowState& state)
{
    const Finding* trainingError = nullptr; // of the latest training run under the plan
    for (const TrainingRun& run : state.training.all()) {
        if (!run.isEarlier() && run.report.plan.trainsLike(state.plan.current()))
            trainingError = run.report.firstError();
    }
    const QualityState& quality = state.quality;
    return PlanVerdict::of(state.plan.current(), state.run.currentReport(),
                           quality.result() && !quality.isStale() ? &quality.result()->report : nullptr, trainingError);
}

} // namespace halfwise
