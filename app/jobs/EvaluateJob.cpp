#include "app/jobs/EvaluateJob.h"

#include "app/jobs/LowBitJobs.h"
#include "core/base/JsonFields.h"

namespace halfwise {

EvaluationReport EvaluateResult::whole() &&
{
    if (interruption)
        std::rethrow_exception(interruption);
    return std::move(report);
}

EvaluateResult evaluateJob(Engines& engines, const JobInput& input, const EvaluateOptions& options,
                           const Progress& progress, const EvaluationListener& listener)
{
    input.model.requireSource("Evaluating");
    options.measure.check();
    if (!options.settings.reference)
        throw badInput("An evaluation sets the plan beside the reference. Choose the reference fp32 or fp64.");
    Engine& engine = input.engineIn(engines);
    std::vector<std::string> required;
    for (const Requirement& requirement : options.measure.requirements) {
        if (std::ranges::count(required, requirement.metric) == 0)
            required.push_back(requirement.metric);
    }
    OrderedJson job = options.settings;
    job.update({{"type", "evaluate"},
                {"device", engine.resolveDevice(options.settings.device, progress)},
                {"plan", calibratedPlan(engines, input, options.settings, progress).toJson()},
                {"metrics", options.measure.metrics},
                {"required", required},
                {"max_new_tokens", options.measure.maxNewTokens},
                {"with_media", options.withMedia}});

    EvaluationReport report(options.settings, options.measure);
    std::exception_ptr interruption;
    try {
        engine.askLiveModel(input.model, job, progress, [&](const Json& part) {
            if (const std::vector<SampleRow> rows = report.take(part); listener && !rows.empty())
                listener(report, rows);
        });
        report.setComplete();
    } catch (const Error&) {
        if (report.samples() == 0)
            throw;
        interruption = std::current_exception();
    }
    return {{{input.plan, options.settings, report.device()}, std::move(report)}, interruption};
}

DataView viewDataJob(Engines& engines, const JobInput& input, const CaptureRequest& wanted, const Progress& progress)
{
    input.model.requireSource("Reading data");
    wanted.checkOptions();
    const OrderedJson job{{"type", "view_data"}, {"wanted", wanted}};
    return input.engineIn(engines).askLiveModel(input.model, job, progress, {}).get<DataView>();
}

} // namespace halfwise
