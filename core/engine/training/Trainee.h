#pragma once

#include "core/engine/Devices.h"
#include "core/engine/Watcher.h"
#include "core/engine/training/Optimizer.h"

namespace halfwise {

/// A copy of the model under one plan, with its optimiser.
class Trainee
{
public:
    /// One step's forward and backward pass.
    struct Passes {
        const Program* program;
        PassMeasurement forward;
        BackwardMeasurement backward;
        double loss;
        std::vector<BufferOverflow> buffers;
    };

    /// Throws a bad-input error if there is no loss, or nothing to train.
    Trainee(const Workplace& place, const Graph& graph, const Plan& plan, Imitation imitation, const Recipe& recipe,
            const Progress& progress);

    /// Leaves the gradients of the loss times `scale` with the weights, for the optimiser.
    Passes differentiate(std::size_t step, double scale, Watcher::Looks looks);
    /// The last step's forward pass over again, on any model, with the same random numbers and no lasting effect.
    Executor rehearsal(PlannedModel& model, std::size_t step) const;

    PlannedModel& model() { return m_model; }
    Optimizer& optimizer() { return m_optimizer; }

private:
    /// A buffer that a forward pass may write to.
    struct Buffer {
        at::Tensor before;           ///< its values at the start of the last step
        std::uint64_t nonFinite = 0; ///< the most that it has held
    };

    void findBuffers(const CompiledProgram& compiled);
    /// The buffers that have gained inf or NaN.
    std::vector<BufferOverflow> checkBuffers();
    void backward(const at::Tensor& loss, double scale, std::size_t step) const;

    const Workplace& m_place;
    const Graph& m_graph;
    const Progress& m_progress;
    PlannedModel m_model;
    Optimizer m_optimizer;
    std::map<std::size_t, Buffer> m_buffers; ///< by the tree's index
};

} // namespace halfwise
