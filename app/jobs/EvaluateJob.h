#pragma once

#include "app/jobs/Job.h"
#include "core/report/quality/EvaluationReport.h"

namespace halfwise {

struct EvaluateOptions {
    RunSettings settings;
    Measure measure;
    bool withMedia = false; ///< True to get the pictures and sounds of the changed samples.
};

struct EvaluateResult : JobResult<EvaluationReport> {
    std::exception_ptr interruption; ///< The cancellation or the failure that ended the evaluation early, if any.

    /// Returns the report, or throws what interrupted it.
    EvaluationReport whole() &&;
};

/// Receives the report so far after each batch, with that batch's samples.
using EvaluationListener = std::function<void(const EvaluationReport&, const std::vector<SampleRow>&)>;

/// Runs the live model under the plan and as the reference, on all the data. Once a sample has been evaluated, it
/// returns what it has in place of throwing.
EvaluateResult evaluateJob(Engines& engines, const JobInput& input, const EvaluateOptions& options,
                           const Progress& progress, const EvaluationListener& listener = {});

/// Reads the data that `wanted` names as the open model would get it, without capturing the model again.
DataView viewDataJob(Engines& engines, const JobInput& input, const CaptureRequest& wanted, const Progress& progress);

} // namespace halfwise
