#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

/// Trains the live model of a source under the probe, for a model whose own backward code no capture holds. The loop
/// is the exported training step. `model` is the input's model in training mode. The listener is called after
/// each step.
void trainLiveModel(Engines& engines, const JobInput& input, const Model& model, const TrainOptions& options,
                    const Progress& progress, const StepListener& listener);

} // namespace halfwise
