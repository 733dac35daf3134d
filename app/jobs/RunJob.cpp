#include "app/jobs/RunJob.h"

#include "core/analysis/FixTrial.h"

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

RunResult verifiedRunJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress)
{
    Engine& engine = input.engineIn(engines);
    const Verification verification = engine.verify(input.model, input.plan, options.settings, progress);
    RunResult result = runJob(engines, input, options, progress);
    RunReport& report = result.report;
    report.verification = verification;
    if (!report.fix || !verification.equal.value_or(false))
        return result;

    // A fix changes dtypes, which is where the merged traces can be wrong.
    bool equal = false;
    tryFixes(report, *input.tree, input.plan, [&](const Plan& edited) {
        equal = engine.verify(input.model, edited, options.settings, progress).equal.value_or(false);
        return engine.run(input.model, edited, {.settings = options.settings, .fixes = false}, progress);
    });
    if (report.fix)
        report.fix->verified = equal;
    return result;
}

CheckedPlan checkJob(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress)
{
    if (const PlanToWrite known = input.planToWrite(); known.repairs)
        return {input.plan, *known.repairs};
    return {input.plan, input.engineIn(engines).check(input.model, input.plan, {settings}, progress).repairs};
}

} // namespace halfwise
