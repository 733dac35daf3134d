#pragma once

#include "core/report/training/Gradients.h"
#include "core/report/training/TrainOptions.h"

namespace halfwise {

/// A buffer that a forward pass has made inf or NaN in, such as a running variance.
struct BufferOverflow {
    std::size_t tensor = 0;
    std::uint64_t count = 0;
};

/// Words what goes wrong in the three phases, and keeps each cause once, at the first step that showed it.
class TrainingFindings
{
public:
    TrainingFindings(const ModuleTree& tree, const Recipe& recipe) : m_tree(tree), m_recipe(recipe) {}

    // Each of these returns the finding as it holds at this step.

    Finding addForward(Finding finding, std::size_t step);
    /// For a loss that is inf or NaN: the one of the step's `findings` that caused it, or else a new one.
    Finding explainSpoiltLoss(const MeasuredPass& pass, const std::vector<Finding>& findings, std::size_t step);
    Finding addBufferOverflow(const BufferOverflow& buffer, DType dtype, std::size_t step);
    Finding addNonFiniteGradient(const GradientFault& fault, double scale, std::size_t step);
    /// `dtype` is the one that the optimiser works in, and `held` the one of the model's own copy.
    Finding addNonFiniteUpdate(std::size_t module, DType dtype, DType held, const UpdateCounts& counts,
                               std::size_t step);

    void addUnderflows(const GradientComparison& gradients, double scale, std::size_t step);
    /// `total` covers every step so far. A module is no longer reported once that share has fallen again.
    void setLostUpdates(std::size_t module, DType dtype, const UpdateCounts& total, std::size_t step);

    /// With `isStuck`, a dynamic scale has come down to 1 and still skips, so its skips are no longer notes.
    std::vector<Finding> all(bool isStuck) const;

private:
    struct Loss {
        Finding finding;
        double share = 0;
        bool isNotable = true;
    };

    Finding at(std::string kind, Severity severity, const GradientFault& place, Moment moment) const;
    Finding keep(const Finding& finding);
    /// Modules of one class share a finding, which names the worst of them.
    void appendByClass(const std::map<std::size_t, Loss>& losses, std::vector<Finding>& findings) const;

    const ModuleTree& m_tree;
    Recipe m_recipe;
    std::vector<Finding> m_findings;
    std::pair<std::string, std::string> m_lastSkip; ///< the operator and the line that caused it
    std::map<std::size_t, Loss> m_underflows;       ///< by module
    std::map<std::size_t, Loss> m_lostUpdates;
};

} // namespace halfwise
