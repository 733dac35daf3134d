#pragma once

#include "core/report/training/Gradients.h"
#include "core/report/training/TrainOptions.h"

namespace halfwise {

/// Words what goes wrong in the three phases, and keeps each cause once, at the first step that showed it.
class TrainingFindings
{
public:
    TrainingFindings(const ModuleTree& tree, const Recipe& recipe) : m_tree(tree), m_recipe(recipe) {}

    // Each of these returns the finding as it holds at this step.

    Finding addForward(Finding finding, std::size_t step);
    /// For a loss that is inf or NaN although no operation was found at fault.
    Finding addSpoiltLoss(const MeasuredPass& pass, std::size_t step);
    Finding addNonFiniteGradient(const GradientFault& fault, double scale, Severity severity, std::size_t step);
    /// `dtype` is the one that the optimiser works in, and `held` the one of the model's own copy.
    Finding addNonFiniteUpdate(std::size_t module, DType dtype, DType held, const UpdateCounts& counts,
                               std::size_t step);

    void addUnderflows(const GradientComparison& gradients, double scale, std::size_t step);
    /// `total` covers every step so far. A module is no longer reported once that share has fallen again.
    void setLostUpdates(std::size_t module, DType dtype, const UpdateCounts& total, std::size_t step);

    std::vector<Finding> all() const;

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
    std::map<std::size_t, Loss> m_underflows; ///< by module
    std::map<std::size_t, Loss> m_lostUpdates;
};

} // namespace halfwise
