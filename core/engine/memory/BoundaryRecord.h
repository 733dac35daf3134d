#pragma once

#include "core/engine/exec/Executor.h"
#include "core/engine/memory/WeightStore.h"

namespace halfwise {

/// Keeps the tensors that cross each module boundary of a pass, and copies one only when the model is about to write to
/// it. If they outgrow the limit, it drops them all.
class BoundaryRecord
{
public:
    /// Starts with no tensors, and may keep at most `limit` bytes of them within the store's memory budget.
    BoundaryRecord(WeightStore& store, std::uint64_t limit) : m_store(store), m_limit(limit), m_share(store.budget()) {}

    /// Runs the executor's next step and, if that is a module boundary, keeps the tensors that cross it.
    void step(Executor& executor, StepObserver* observer);
    /// Stops keeping tensors, and charges the outputs and `otherBytes` to the memory budget. Returns false if the
    /// tensors had to be dropped.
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
    std::map<std::size_t, std::map<int, std::size_t>> m_steps; ///< `m_kept` indices, by boundary and position.
    /// The indices into `m_kept` of the tensors that the model can still write to, by the address of their storage.
    std::unordered_map<const void*, std::vector<std::size_t>> m_byStorage;
};

} // namespace halfwise
