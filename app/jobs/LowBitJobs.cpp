#include "app/jobs/LowBitJobs.h"

#include "app/sources/CalibrationSamples.h"
#include "core/base/Text.h"

namespace halfwise {

Model modelToCalibrate(Engines& engines, const JobInput& input, const Calibration& calibration,
                       const Progress& progress)
{
    const std::optional<CaptureRequest> request = requestToCalibrate(input.model, calibration);
    return request ? input.engineIn(engines).open(*request, false, progress.prefixed(calibration.label())).model
                   : input.model;
}

Plan calibratedPlan(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress)
{
    Plan plan = input.plan;
    if (!plan.needsCalibration() || !plan.codes.empty() || !input.tree->checkpoint().hasGraph)
        return plan;
    const Calibration present = calibrationOn(input.model, *input.tree);
    Calibration& calibration = plan.calibration ? *plan.calibration : plan.calibration.emplace(present);
    Model model;
    try {
        model = modelToCalibrate(engines, input, calibration, progress);
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::BadInput || calibration.options == present.options)
            throw;
        // The data may have moved, and --data name its new place. The digest tells.
        if (input.model.source.value().data.empty() && input.model.source.value().inputs.empty())
            throw badInput("The plan's GPTQ was calibrated on {}, which cannot be read: {}\nName its new place with "
                           "--data, or calibrate anew with --rounding gptq.",
                           calibration.label(), error.what());
        for (const char* key : {"data", "inputs"}) {
            calibration.options.erase(key);
            if (present.options.contains(key))
                calibration.options[key] = present.options.at(key);
        }
        model = modelToCalibrate(engines, input, calibration, progress);
    }
    return input.engineIn(engines).calibrate(model, plan, settings, progress);
}

HarmResult formatsJob(Engines& engines, const JobInput& input, const HarmOptions& options, const Progress& progress)
{
    const Calibration samples = calibrationOn(input.model, *input.tree);
    HarmReport report = input.engineIn(engines).compareFormats(modelToCalibrate(engines, input, samples, progress),
                                                               input.plan, options, progress);
    report.notes.push_back(fmt::format("The harms are estimates for rounding to nearest, from {}.", samples.label()));
    return {{input.plan, options.settings, report.device}, std::move(report)};
}

void refuseFormats(const Plan& plan, std::string_view work)
{
    if (plan.hasFormats())
        throw badInput("{} takes dtypes alone, and the plan has low-bit formats, which are for the finished model on a "
                       "server. Take them off for this.",
                       work);
}

} // namespace halfwise
