#pragma once

#include "core/engine/exec/Executor.h"
#include "core/engine/memory/WeightStore.h"

namespace halfwise {

/// Keeps what passes each boundary of a pass. It holds the tensors themselves, and copies one only when the model is
/// about to write to it. If they outgrow their room it lets go of all, and is no longer whole.
class BoundaryRecord
{
public:
    /// It takes at most `limit` bytes of the store's budget.
    BoundaryRecord(WeightStore& store, std::uint64_t limit) : m_store(store), m_limit(limit), m_share(store.budget()) {}

    /// Runs the executor's next step, and keeps what it hands over.
    void step(Executor& executor, StepObserver* observer);
    /// Ends the record, and counts what is kept along with it. True if it is whole.
    bool close(const std::vector<at::Tensor>& outputs, std::uint64_t otherBytes);

    Executor::Passed passedAt(std::size_t step) const;
    std::uint64_t bytes() const { return m_share.bytes(); }

private:
    struct Kept {
        at::Tensor values;
        std::int64_t version;
    };

    std::size_t keep(const at::Tensor& tensor);
    void preserve(const at::Tensor& destination);
    void grow(std::uint64_t bytes);

    WeightStore& m_store;
    std::uint64_t m_limit;
    MemoryBudget::Share m_share;
    bool m_isWhole = true;
    std::vector<Kept> m_kept;
    std::map<std::size_t, std::map<int, std::size_t>> m_steps;             ///< by step and position: which are kept
    std::unordered_map<const void*, std::vector<std::size_t>> m_byStorage; ///< those that the model can still reach
};

} // namespace halfwise
