#pragma once

#include "core/engine/memory/WeightStore.h"

#include <unordered_set>

namespace halfwise {

/// A model's weights in one plan's dtypes, each by the tree's index of its first name. If the store has no room for
/// them they stream: each is converted when a step needs it, and lives no longer than it is used.
class PlannedWeights
{
public:
    /// With no store they are all held, and can be trained.
    PlannedWeights(const ModuleTree& tree, std::vector<DType> dtypes, at::Device device, WeightStore* store);

    bool streams() const { return m_lease && m_lease->weights.empty(); }
    at::Tensor fetch(std::size_t tensor);
    /// Undefined if they stream.
    const at::Tensor& held(std::size_t tensor) const { return m_held[tensor]; }
    bool isParameter(const at::TensorBase& tensor) const { return m_parameters.contains(tensor.unsafeGetTensorImpl()); }
    /// `tensor.to(at::kFloat)`, which for a half parameter or a view of one is computed once, if there is room.
    at::Tensor widened(const at::Tensor& tensor);
    /// For each of the tree's tensors, the finite values that its conversion makes infinite.
    const std::vector<std::uint64_t>& overflows() const { return m_overflows; }

    /// Copies those that still lie in the file, so that training can write to all of them.
    void own();
    /// Ends the history that a lasting pass gave to the buffers which it wrote.
    void detachBuffers();
    /// The other's values as they are now, in these dtypes.
    void takeValuesOf(const PlannedWeights& other);

private:
    void hold(std::size_t tensor, const at::Tensor& values);
    /// Gives the values their role, which those that had it lose.
    void enrol(std::size_t tensor, const at::Tensor& values);

    const ModuleTree& m_tree;
    std::vector<DType> m_dtypes;
    WeightStore* m_store;
    std::optional<WeightStore::Lease> m_lease;
    std::vector<at::Tensor> m_held;
    std::vector<WeakTensor> m_latest;
    std::vector<std::uint64_t> m_overflows;
    std::unordered_set<const void*> m_parameters;
    std::unordered_map<const void*, std::size_t> m_widenable; ///< by storage
};

} // namespace halfwise
