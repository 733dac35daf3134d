#pragma once

#include "core/engine/memory/PlannedWeights.h"
#include "core/report/RunOptions.h"

namespace halfwise {

/// A program whose operators have been looked up in PyTorch, ready to run.
struct CompiledProgram {
    Program program;
    /// The looked-up operator of each program step, or null for a module boundary or a guard.
    std::vector<std::unique_ptr<const Instruction>> instructions;
    std::vector<bool> written;         ///< Tells for each slot whether a step may write to it.
    std::vector<std::size_t> storages; ///< Gives for each slot the first slot that may share its memory.
};

/// Returns for each slot the first slot that may share its memory. With `throughCasts`, the result of a cast operator
/// counts as sharing its operand's memory.
std::vector<std::size_t> storagesOf(const CompiledProgram& compiled, bool throughCasts);

/// Where and how a model's operators run. It brings the user's settings, whole, to every `Executor`.
struct Execution {
    at::Device device;
    GpuEmulation emulation;
    RunSettings settings;
    /// True to draw random values in fp32 and round them, so that passes in any two dtypes draw the same.
    bool drawsInFp32 = !settings.exact;
    /// True to emulate only what a live pass in Python does: a GPU's products and its autocast lists.
    bool asLivePass = false;

    /// Returns the execution of a pass that this one's results are measured against.
    Execution forReference() const { return {device, emulation, settings, true}; }
};

/// A graph under one plan on one device: its converted weights, and a program for each form of batch.
class PlannedModel
{
public:
    /// `store` must have been made for the same graph, device and emulation. With no store, the model holds all its
    /// weights itself.
    PlannedModel(const Graph& graph, const Plan& plan, const Execution& execution, WeightStore* store = nullptr);

    const CompiledProgram& programFor(std::size_t batch);

    /// Returns true if the plan puts everything in `dtype`, so that one pass can serve as its own reference.
    bool isAllIn(DType dtype) const;
    /// Returns the notes for every report on this model and plan. `caveat` is the device's own note, and may be empty.
    std::vector<std::string> notes(const std::string& caveat) const;

    const Resolution& resolution() const { return m_resolution; }
    PlannedWeights& weights() { return m_weights; }
    const PlannedWeights& weights() const { return m_weights; }
    const Execution& execution() const { return m_execution; }
    at::Device device() const { return m_execution.device; }
    GpuEmulation emulation() const { return m_execution.emulation; }
    bool followsCudaRules() const { return !device().is_cpu() || emulation() == GpuEmulation::Full; }

private:
    const Graph& m_graph;
    Plan m_plan;
    Resolution m_resolution;
    Execution m_execution;
    PlannedWeights m_weights;
    /// The compiled programs, by the batch's form and by the index of the trace made under this plan, if there is one.
    std::map<std::pair<std::size_t, std::optional<std::size_t>>, CompiledProgram> m_programs;
};

} // namespace halfwise
