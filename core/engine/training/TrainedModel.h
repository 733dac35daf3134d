#pragma once

#include "core/engine/device/Devices.h"
#include "core/engine/measure/Watcher.h"
#include "core/engine/training/BufferWatcher.h"
#include "core/engine/training/Optimizer.h"

namespace halfwise {

class GradientWatcher;

/// A copy of the model under one plan, with its optimiser.
class TrainedModel
{
public:
    /// One step's forward and backward pass.
    struct Passes {
        const Program* program;
        PassMeasurement forward;
        BackwardMeasurement backward;
        double loss;
        BufferMeasurement buffers;
    };

    /// Throws a bad-input error if the model cannot be trained.
    TrainedModel(const Workplace& place, const Graph& graph, const Plan& plan, Imitation imitation,
                 const Recipe& recipe, const Progress& progress);

    /// Leaves the gradients of the loss times `scale` with the weights, for the optimiser.
    Passes differentiate(std::size_t step, double scale, Watcher::Looks looks);
    /// The last step's passes over again at a loss scale of zero, with no lasting effect. A gradient that is still inf
    /// or NaN then is so at every scale.
    BackwardMeasurement differentiateAtZero(std::size_t step);
    /// The last step's forward pass over again, on any model, with the same random numbers and no lasting effect.
    Executor forwardPassOnCopies(PlannedModel& model, std::size_t step) const;

    PlannedModel& model() { return m_model; }
    Optimizer& optimizer() { return m_optimizer; }

private:
    /// Runs the forward pass under `observer`, which hands its steps on to `gradients`, and then the backward pass.
    void runPasses(Executor& executor, StepObserver& observer, GradientWatcher& gradients, double scale,
                   std::size_t step) const;
    void backward(const at::Tensor& loss, double scale, std::size_t step) const;

    const Workplace& m_place;
    const Graph& m_graph;
    const Progress& m_progress;
    PlannedModel m_model;
    Optimizer m_optimizer;
    BufferWatcher m_buffers;
};

} // namespace halfwise
