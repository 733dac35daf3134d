#pragma once

#include "app/jobs/Job.h"
#include "core/export/Snippet.h"
#include "core/report/BenchmarkReport.h"

namespace halfwise {

struct BenchmarkOptions {
    enum class Work { Inference, Training, Both };

    RunSettings settings;
    Work work = Work::Inference; ///< What to time. `Both` skips training for a model that has no loss.
    OptimizerSettings optimizer;
};

using BenchmarkResult = JobResult<BenchmarkReport>;

/// Measures the plan's time and peak memory in eager PyTorch, beside fp32 and autocast. The plan is checked first,
/// unless its repairs are known. Throws if the model has no source.
BenchmarkResult benchmarkJob(Engines& engines, const JobInput& input, const BenchmarkOptions& options,
                             const Progress& progress);

} // namespace halfwise
