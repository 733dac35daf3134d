#pragma once

#include "app/jobs/Job.h"
#include "core/report/record/Record.h"

#include <exception>

namespace halfwise {

struct TrainRequest {
    TrainOptions options;           ///< How to train. The plan overrides its loss scale and master weights.
    std::shared_ptr<Record> record; ///< An empty record file for the training steps, or null. The caller commits it.
    std::vector<std::string> notes; ///< Sentences to add to the training report's notes.
    /// Holds the capture in training mode, if the job has to make one. Pass the same pointer to later jobs on the same
    /// model, and they reuse the capture.
    std::shared_ptr<std::optional<Model>> trainingCapture = std::make_shared<std::optional<Model>>();
};

struct TrainResult : JobResult<TrainingReport> {
    /// The error or cancellation that ended the training early, or null. The report still covers the steps made.
    std::exception_ptr interruption;
};

/// Trains a copy of the weights under the plan, and calls `onStep` after each step. Throws only if no step was made.
TrainResult trainJob(Engines& engines, const JobInput& input, const TrainRequest& request, const Progress& progress,
                     const std::function<void(const TrainingStep&)>& onStep = {});

} // namespace halfwise
