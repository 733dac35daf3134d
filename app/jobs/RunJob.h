#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

using RunResult = JobResult<RunReport>;

/// Runs every batch under the plan, on the live model if it has a source. `onPreview` receives the figures for the
/// plots before the findings are ready.
RunResult runJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress,
                 const std::function<void(RunResult)>& onPreview = {});

/// Returns the plan with its repairs, which the engine finds unless a run or the plan's file has already given them.
CheckedPlan checkJob(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress);

} // namespace halfwise
