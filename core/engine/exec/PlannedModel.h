#pragma once

#include "core/engine/memory/PlannedWeights.h"

namespace halfwise {

/// A program with its operators resolved.
struct CompiledProgram {
    Program program;
    std::vector<std::unique_ptr<const Instruction>> instructions; ///< by step; null for boundaries and guards
    std::vector<bool> written;                                    ///< by slot: whether a step may write to it
    std::vector<std::size_t> storages;                            ///< by slot: the first slot that may share its memory
};

/// A graph under one plan on one device: its converted weights, and a program for each form of batch.
class PlannedModel
{
public:
    /// `store` is for this graph, device and imitation. With none, the model holds all its weights by itself.
    PlannedModel(const Graph& graph, const Plan& plan, at::Device device, Imitation imitation,
                 WeightStore* store = nullptr);

    const CompiledProgram& programFor(std::size_t batch);

    /// Whether the plan is the reference in all but name, so that one pass can serve as both.
    bool isAllIn(DType dtype) const;
    /// What every report on it should say. `caveat` is the workplace's.
    std::vector<std::string> notes(const std::string& caveat) const;

    const Resolution& resolution() const { return m_resolution; }
    PlannedWeights& weights() { return m_weights; }
    const PlannedWeights& weights() const { return m_weights; }
    at::Device device() const { return m_device; }
    Imitation imitation() const { return m_imitation; }
    bool followsCudaRules() const { return !m_device.is_cpu() || m_imitation == Imitation::Full; }

private:
    const Graph& m_graph;
    Plan m_plan;
    Resolution m_resolution;
    at::Device m_device;
    Imitation m_imitation;
    PlannedWeights m_weights;
    /// By form, and by the trace of this very plan if there is one.
    std::map<std::pair<std::size_t, std::optional<std::size_t>>, CompiledProgram> m_programs;
};

} // namespace halfwise
