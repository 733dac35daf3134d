#include "app/jobs/RunJob.h"

#include "app/jobs/LowBitJobs.h"

namespace halfwise {

RunResult runJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress,
                 const std::function<void(RunResult)>& onPreview)
{
    const auto resultOf = [&](RunReport report) {
        return RunResult{{input.plan, options.settings, report.device}, std::move(report)};
    };
    const PreviewListener listener = [&](const RunReport& preview) { onPreview(resultOf(preview)); };
    const Plan plan = calibratedPlan(engines, input, options.settings, progress);
    return resultOf(input.engineIn(engines).run(input.model, plan, options, progress, onPreview ? listener : nullptr));
}

CheckedPlan checkJob(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress)
{
    if (const PlanToWrite known = input.planToWrite(); known.repairs)
        return {input.plan, *known.repairs};
    const Plan plan = calibratedPlan(engines, input, settings, progress);
    return {input.plan, input.engineIn(engines).check(input.model, plan, {settings}, progress).repairs};
}

} // namespace halfwise
