#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

using RunResult = JobResult<RunReport>;

/// Runs every batch under the plan. `onPreview` receives the figures for the plots before the findings are ready.
RunResult runJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress,
                 const std::function<void(RunResult)>& onPreview = {});

/// Verifies the plan against the live model and runs it. Each fix that the report offers is verified too.
RunResult verifiedRunJob(Engines& engines, const JobInput& input, const RunOptions& options, const Progress& progress);

/// Returns the plan with its repairs, which the engine finds unless a run or the plan's file has already given them.
CheckedPlan checkJob(Engines& engines, const JobInput& input, const RunSettings& settings, const Progress& progress);

} // namespace halfwise
