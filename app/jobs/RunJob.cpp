#include "app/jobs/RunJob.h"

namespace halfwise {

RunResult runJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress,
                 const std::function<void(RunResult)>& onPreview)
{
    const auto resultOf = [&](RunReport report) {
        return RunResult{{input.plan, options.settings, report.device}, std::move(report)};
    };
    const PreviewListener listener = [&](const RunReport& preview) { onPreview(resultOf(preview)); };
    return resultOf(
        input.engineIn(engines).run(input.model, input.plan, options, progress, onPreview ? listener : nullptr));
}

CheckedPlan checkJob(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress)
{
    if (const PlanToWrite known = input.planToWrite(); known.repairs)
        return {input.plan, *known.repairs};
    return {input.plan, input.engineIn(engines).check(input.model, input.plan, {settings}, progress).repairs};
}

} // namespace halfwise
