#pragma once

#include "core/diagram/ModelFlow.h"
#include "core/report/RunReport.h"

#include <cmath>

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

        /// Takes the other's Peak and Headroom where they are worse.
        void addRange(const Figures& other);
    };

    /// The figures of one value, in the dtype that the run had it in. An attention mask has only its dtype.
    struct ValueFigures {
        DType dtype = DType::Fp32;
        std::optional<double> peak;
        std::optional<double> headroom;

        /// True if this value has less headroom than the other, or the other's is unknown.
        bool isTighterThan(const ValueFigures& other) const
        {
            return headroom.value_or(HUGE_VAL) < other.headroom.value_or(HUGE_VAL);
        }
    };

    /// Creates the marks of a model that has not run.
    RunMarks() = default;
    RunMarks(const ModelFlow& flow, const RunReport& report);

    Figures ofSubtree(std::size_t module) const { return m_subtrees.empty() ? Figures() : m_subtrees[module]; }
    /// Returns the figures of an operator call. One that makes an attention mask has none.
    Figures ofStep(std::size_t step) const { return m_steps.empty() ? Figures() : m_steps[step].figures; }
    /// Returns the figures of one call of a module. If that is its only call, they are those of its subtree.
    Figures ofCall(const ModelFlow& flow, std::size_t module, ModelFlow::CallSteps call) const;
    ValueFigures ofValue(std::size_t slot) const;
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
    /// True if that finding is about the cast of this input of the model.
    bool blamesInput(const std::string& name) const { return m_causeInputs.contains(name); }
    /// Returns the level that explains the cause: the deepest one that holds it with the whole of its path.
    std::size_t causeLevel() const { return m_causeLevel; }
    /// Returns the index of the call that a level shows: the one with the cause, or else the first on the path, or else
    /// the first within the call that the level above shows.
    std::size_t callToShow(const ModelFlow& flow, std::size_t level) const;

    Path path() const { return m_path; }
    bool isOnPath(std::size_t slot) const { return m_path != Path::None && m_pathSlots[slot]; }
    /// Returns the dtype that the values on the path are too large for.
    DType narrowDType() const { return m_narrow; }
    /// True if any of the steps from `first` to `last` makes, uses or hands on the values of the path.
    bool carries(std::size_t first, std::size_t last) const;
    /// Returns the largest magnitude in a slot on the path, as the reference has it if the run has one. It is 0 if the
    /// run did not measure it, as for an input.
    double magnitudeOf(std::size_t slot) const { return m_values[slot].magnitude; }

private:
    struct StepMarks {
        Figures figures;
        DType dtype = DType::Fp32;
        bool isWider = false; ///< True if the results are wider than the module's dtype, and so no part of its Peak.
        bool overflows = false;
        bool isHarmful = false; ///< True if the step overflows, and its module's result is then wrong.
    };

    struct ValueMarks {
        DType dtype = DType::Fp32;
        std::optional<double> peak;
        double magnitude = 0; ///< The larger of the run's peak and the reference's.
        bool overflows = false;
    };

    /// The report's entry for each step, or null where it has none.
    using Entries = std::vector<const OperationReport*>;

    void addModules(const ModuleTree& tree, const RunReport& report);
    void addSteps(const ModelFlow& flow, const RunReport& report, const Entries& entries);
    void addValues(const ModelFlow& flow, const RunReport& report, const Entries& entries);
    void castValues(const ModelFlow& flow, std::size_t boundary, const OperationReport& cast,
                    const std::set<std::string>& overflowingInputs);
    Carriers carriersFrom(const ModelFlow& flow, std::vector<std::size_t> starts) const;
    void findPath(const ModelFlow& flow, const RunReport& report);
    void findCause(const ModelFlow& flow, const RunReport& report, const Entries& entries);

    std::vector<Figures> m_subtrees;
    std::vector<std::optional<std::size_t>> m_orders;
    bool m_hasOperations = false; ///< False for a report that has only the figures of modules.
    std::vector<StepMarks> m_steps;
    std::vector<ValueMarks> m_values;
    std::optional<std::size_t> m_cause;
    std::optional<std::size_t> m_causeStep;
    std::set<std::string> m_causeInputs;
    std::size_t m_causeLevel = ModuleTree::kRoot;
    Path m_path = Path::None;
    DType m_narrow = DType::Fp16;
    std::set<std::size_t> m_pathSteps;
    std::vector<bool> m_pathSlots;
};

} // namespace halfwise
