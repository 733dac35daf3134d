#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Executor.h"
#include "core/engine/training/WideBuffer.h"
#include "core/training/TrainingFindings.h"

namespace halfwise {

/// Follows the buffers that forward passes change, from step to step of one training run. It carries out the model's
/// assignments to them, and finds those that overflow or stop moving. A frozen parameter counts as a buffer.
class BufferWatcher : public StepObserver
{
public:
    /// Looks at the program of each of the graph's batches.
    BufferWatcher(PlannedModel& model, const Graph& graph, Scanner::Factory scanner);

    /// Starts a lasting pass. `next` runs its steps, and must outlive it.
    void begin(const CompiledProgram& compiled, StepObserver& next);
    /// Ends it. Call it after the backward pass, which may read what an assignment replaces.
    BufferMeasurement finish();
    /// Gives a pass on `model` copies of the buffers as they were when the last lasting pass began.
    void rewind(Executor& executor, const PlannedModel& model) const;

    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    at::Tensor cast(std::size_t step, std::size_t passage, const at::Tensor& tensor, at::ScalarType type) override;
    void passage(std::size_t step, const at::Tensor& before, const at::Tensor& after) override;
    void guard(std::size_t step, const at::Tensor& condition) override;

private:
    struct Buffer {
        at::Tensor before;              ///< its values at the start of the last pass
        at::Tensor assigned;            ///< what takes its place after this pass
        std::uint64_t nonFinite = 0;    ///< the most that it has held
        std::optional<WideBuffer> wide; ///< for a half buffer, from the first pass that updates it
    };

    /// How one program changes buffers, which are named by the tree's index.
    struct Updates {
        std::set<std::size_t> buffers;
        std::map<std::size_t, std::vector<std::size_t>> byStep;
    };

    void findUpdates(const CompiledProgram& compiled);
    /// The buffers that have gained inf or NaN.
    std::vector<BufferOverflow> newOverflows();

    PlannedModel& m_model;
    Scanner::Factory m_scanner;
    std::map<std::size_t, Buffer> m_buffers; ///< by the tree's index
    std::map<const CompiledProgram*, Updates> m_updates;
    const CompiledProgram* m_compiled = nullptr; ///< of the pass under way
    StepObserver* m_next = nullptr;
};

} // namespace halfwise
