#pragma once

#include "core/base/Progress.h"
#include "core/engine/exec/Invocation.h"
#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// Sees each step of a pass, on the executor's thread.
class StepObserver
{
public:
    virtual ~StepObserver() = default;

    /// Runs the operation, by `invocation.run(arguments)`, and returns its results.
    virtual Values operation(std::size_t step, Invocation& invocation, const Values& arguments) = 0;
    /// Makes a boundary's cast, which may have nothing to change.
    virtual at::Tensor cast(std::size_t /*step*/, std::size_t /*passage*/, const at::Tensor& tensor,
                            at::ScalarType type)
    {
        return tensor.to(type);
    }
    /// A tensor has passed a boundary. `after` is `before` itself unless it was cast.
    virtual void passage(std::size_t /*step*/, const at::Tensor& /*before*/, const at::Tensor& /*after*/) {}
    virtual void guard(std::size_t /*step*/, const at::Tensor& /*condition*/) {}
};

struct TrainingPass {
    std::size_t step; ///< which chooses the random numbers
    bool isLasting;   ///< it works on the model's own weights and buffers, and not on copies of those that it writes
};

/// One pass over one batch, which can be stopped between steps. A copy goes on from the same values.
class Executor
{
public:
    using Passed = std::map<int, at::Tensor>; ///< by position among a call's arguments or results

    Executor(PlannedModel& model, const Graph& graph, std::size_t batch, const Progress& progress,
             std::optional<TrainingPass> training = {});

    /// Runs the steps that are left before `end`. Values are freed after their last use, and weights after each.
    void runUntil(std::size_t end, StepObserver* observer);
    void finish(StepObserver* observer) { runUntil(program().steps.size(), observer); }

    const Program& program() const { return m_compiled.program; }
    const CompiledProgram& compiled() const { return m_compiled; }
    /// The next step.
    std::size_t position() const { return m_position; }
    /// What the boundary that ran last handed over.
    const Passed& passed() const { return m_passed; }
    /// A weight that is asked for stays until its last use.
    c10::IValue& slot(std::size_t index);
    std::vector<at::Tensor> outputs() const;
    std::optional<double> loss() const;

private:
    /// An argument that a callee got as a cast copy.
    struct Loan {
        at::Tensor original;
        at::Tensor copy;
        std::int64_t version;
    };

    at::Tensor copyOnDevice(const at::Tensor& tensor) const;
    /// Fills the slot if it is a weight's and empty. True if the weight can be fetched again, and so need not stay.
    bool load(std::size_t slot);
    void runOperation(const Step& step, StepObserver* observer);
    void runBoundary(const Step& step, StepObserver* observer);

    PlannedModel& m_model;
    const Graph& m_graph;
    const CompiledProgram& m_compiled;
    const Progress& m_progress;
    std::size_t m_batch;
    std::optional<TrainingPass> m_training;
    Values m_table;
    std::size_t m_position = 0;
    std::vector<std::vector<Loan>> m_loans;       ///< one list per call under way
    std::map<std::size_t, std::uint64_t> m_draws; ///< by call: its random operations so far
    Passed m_passed;
};

} // namespace halfwise
