#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

/// Returns the input's model with a calibration's samples, which takes another capture unless it has them already.
Model modelToCalibrate(Engines& engines, const JobInput& input, const Calibration& calibration,
                       const Progress& progress);

/// Returns the input's plan with GPTQ's codes, if it needs any. They come from the samples that the plan remembers, or
/// else from `calibrationOn`. Every job that runs or exports a plan calls this first.
Plan calibratedPlan(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress);

using HarmResult = JobResult<HarmReport>;

/// Estimates what each format would do to each linear layer, on the samples of `calibrationOn`. The result depends on
/// the plan only through the layers' dtypes.
HarmResult formatsJob(Engines& engines, const JobInput& input, const HarmOptions& options, const Progress& progress);

/// Throws if the plan has low-bit formats, which are for inference alone. `work` begins the message, as in "Training".
void refuseFormats(const Plan& plan, std::string_view work);

} // namespace halfwise
