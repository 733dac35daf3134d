#pragma once

#include "core/diagram/ModelFlow.h"
#include "core/report/RunReport.h"

namespace halfwise {

struct Carriers;

/// What a run measured, placed on the modules, the steps and the values of a `ModelFlow`.
class RunMarks
{
public:
    /// What the values on the lit path are.
    enum class Path {
        None,
        Overflows, ///< They are too large for their dtype, and the fix moves every module that carries them.
        Held,      ///< They are too large for the plan's fp16, and a wider dtype holds them.
    };

    /// The worst figures of a subtree or of an operator call.
    struct Figures {
        std::optional<double> peak;
        std::optional<double> headroom;
        /// The dtypes of results that differ from their module's: for a subtree, those that autocast gives it.
        std::set<DType> otherDTypes;

        void add(const Figures& other);
    };

    /// Creates the marks of a model that has not run.
    RunMarks() = default;
    RunMarks(const ModelFlow& flow, const RunReport& report);

    Figures ofSubtree(std::size_t module) const { return m_subtrees.empty() ? Figures() : m_subtrees[module]; }
    /// Returns the figures of an operator call. One that makes an attention mask has none.
    Figures ofStep(std::size_t step) const { return m_steps.empty() ? Figures() : m_steps[step].figures; }
    /// Returns the rank in the order of execution of the first result in a module's subtree.
    std::optional<std::size_t> orderOf(std::size_t module) const
    {
        return m_orders.empty() ? std::nullopt : m_orders[module];
    }
    bool overflowsAt(std::size_t step) const { return !m_steps.empty() && m_steps[step].overflows; }

    /// Returns the module of the finding that the verdict blames, if that finding has a place in the model.
    std::optional<std::size_t> cause() const { return m_cause; }
    /// Returns the operator call of that finding, if the trace has it.
    std::optional<std::size_t> causeStep() const { return m_causeStep; }
    /// Returns the level that explains the cause: the deepest one that holds it with the whole of its path.
    std::size_t causeLevel() const { return m_causeLevel; }

    Path path() const { return m_path; }
    bool isOnPath(std::size_t slot) const { return m_path != Path::None && m_pathSlots[slot]; }
    /// Returns the dtype that the values on the path are too large for.
    DType narrowDType() const { return m_narrow; }
    /// True if any of the steps from `first` to `last` makes, uses or hands on the values of the path.
    bool carries(std::size_t first, std::size_t last) const;
    /// Returns the dtype that a slot on the path had in the run.
    DType dtypeOf(std::size_t slot) const { return m_values[slot].dtype; }
    /// Returns the largest magnitude in a slot on the path, as the reference has it if the run has one.
    double magnitudeOf(std::size_t slot) const { return m_values[slot].magnitude; }

private:
    struct StepMarks {
        Figures figures;
        bool overflows = false;
    };

    struct ValueMarks {
        double magnitude = 0;
        DType dtype = DType::Fp32;
    };

    void addModules(const ModuleTree& tree, const RunReport& report);
    void addSteps(const ModelFlow& flow, const RunReport& report);
    Carriers carriersBeyond(const Program& program, std::vector<std::size_t> starts, DType dtype) const;
    void findPath(const ModelFlow& flow, const RunReport& report);
    void findCause(const ModelFlow& flow, const RunReport& report);

    std::vector<Figures> m_subtrees;
    std::vector<std::optional<std::size_t>> m_orders;
    std::vector<StepMarks> m_steps;
    std::vector<ValueMarks> m_values;
    std::optional<std::size_t> m_cause;
    std::optional<std::size_t> m_causeStep;
    std::size_t m_causeLevel = ModuleTree::kRoot;
    Path m_path = Path::None;
    DType m_narrow = DType::Fp16;
    std::set<std::size_t> m_pathSteps;
    std::vector<bool> m_pathSlots;
};

} // namespace halfwise
