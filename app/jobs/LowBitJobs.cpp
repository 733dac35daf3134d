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
    const auto calibrate = [&] {
        return input.engineIn(engines).calibrate(modelToCalibrate(engines, input, calibration, progress), plan,
                                                 settings, progress);
    };
    try {
        return calibrate();
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::BadInput || calibration.options == present.options)
            throw;
        const CaptureRequest source = input.model.source.value_or(CaptureRequest());
        if (calibration.digest.empty() || (source.data.empty() && source.inputs.empty()))
            throw badInput("The plan's GPTQ takes its samples from {}, and fails with those: {}\nIf they have moved, "
                           "name them with --data. To calibrate anew, pass --rounding gptq.",
                           calibration.label(), error.what());
    }
    // The samples may have moved, and --data name their new place. The digest tells.
    for (const char* key : {"data", "inputs"}) {
        calibration.options.erase(key);
        if (present.options.contains(key))
            calibration.options[key] = present.options.at(key);
    }
    return calibrate();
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
