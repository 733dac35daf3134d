#pragma once

#include "core/engine/Invocation.h"

#include <unordered_set>

namespace halfwise {

/// A program with its operators resolved.
struct CompiledProgram {
    Program program;
    std::vector<std::unique_ptr<const Instruction>> instructions; ///< by step; null for boundaries and guards
    std::vector<bool> written;                                    ///< by slot: whether a step may write to it
};

/// A graph under one plan on one device: its converted weights, and a program for each form of batch.
class PlannedModel
{
public:
    PlannedModel(const Graph& graph, const Plan& plan, at::Device device, Imitation imitation);

    const CompiledProgram& programFor(std::size_t batch);
    /// The table that a pass starts from. Whatever a pass may write to is a fresh copy, unless it is `lasting`.
    Values initialTable(const CompiledProgram& compiled, const Batch& batch, bool lasting) const;
    bool isParameter(const at::TensorBase& tensor) const { return m_parameters.contains(tensor.unsafeGetTensorImpl()); }

    /// Copies the weights that still lie in the file, so that training can write to all of them.
    void ownWeights();
    /// Ends the history that a lasting pass gave to the buffers which it wrote.
    void detachBuffers();
    /// The other's values as they are now, in this model's dtypes.
    void takeWeightsOf(const PlannedModel& other);

    /// Whether the plan is the reference in all but name, so that one pass can serve as both.
    bool isAllIn(DType dtype) const;
    /// What every report on it should say. `caveat` is the workplace's.
    std::vector<std::string> notes(const std::string& caveat) const;

    const Resolution& resolution() const { return m_resolution; }
    /// For each of the tree's tensors, the finite values that its conversion made infinite.
    const std::vector<std::uint64_t>& weightOverflows() const { return m_overflows; }
    at::Device device() const { return m_device; }
    Imitation imitation() const { return m_imitation; }
    bool followsCudaRules() const { return !m_device.is_cpu() || m_imitation == Imitation::Full; }
    /// By the tree's index of its first name.
    const at::Tensor& weight(std::size_t tensor) const { return m_weights[tensor]; }

private:
    void setWeight(std::size_t tensor, const at::Tensor& values);

    const Graph& m_graph;
    Plan m_plan;
    Resolution m_resolution;
    at::Device m_device;
    Imitation m_imitation;
    std::vector<at::Tensor> m_weights;
    std::vector<std::uint64_t> m_overflows;
    std::unordered_set<const void*> m_parameters;
    /// By form, and by the trace of this very plan if there is one.
    std::map<std::pair<std::size_t, std::optional<std::size_t>>, CompiledProgram> m_programs;
};

} // namespace halfwise
