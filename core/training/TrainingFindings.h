#pragma once

#include "core/report/TrainOptions.h"
#include "core/training/Gradients.h"

namespace halfwise {

/// A buffer that a forward pass has made inf or NaN in, such as a running variance.
struct BufferOverflow {
    std::size_t tensor = 0;
    std::uint64_t count = 0;
};

/// A half buffer beside the values that its updates so far give in fp32. The figures are L2 norms.
struct BufferLag {
    std::size_t tensor = 0;
    std::uint64_t count = 0; ///< the values that have stood still in a step that moved them in fp32
    double lag = 0;          ///< how far those are behind
    double movement = 0;     ///< of the fp32 values, since the first step
    /// The fp32 values, times the share of the way to its limit that an average covers in that many steps. So
    /// `lag / reach` is the relative error at which an average settles. A counter has no limit, and a reach of 0.
    double reach = 0;
};

struct BufferMeasurement {
    std::vector<BufferOverflow> overflows;
    std::vector<BufferLag> lags;
};

/// The steps that have been skipped since the last update, where a lower scale might have saved the latest.
struct Skips {
    std::size_t count = 0;
    std::size_t step = 0; ///< the latest
    double scale = 1;     ///< of that step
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
    /// For an overflow at the program's step `origin` that leaves its module's result right, and that the backward pass
    /// turns into the `fault`. It takes the place of the note on that overflow.
    Finding addOverflowThatSpoilsGradients(const MeasuredPass& pass, std::size_t origin, const GradientFault& fault,
                                           std::size_t step);
    Finding addNonFiniteGradient(const GradientFault& fault, double scale, bool failsAtAnyScale, std::size_t step);
    /// `dtype` is the one that the optimiser works in, and `held` the one of the model's own copy.
    Finding addNonFiniteUpdate(std::size_t module, DType dtype, DType held, const UpdateCounts& counts,
                               std::size_t step);

    void addCancellation(const GradientFault& fault, std::size_t step);
    void addNonFiniteReferenceLoss(const MeasuredPass& reference, std::size_t step);
    void addNonFiniteReferenceGradient(const GradientFault& fault, std::size_t step);
    void addUnderflows(const GradientComparison& gradients, double scale, std::size_t step);
    /// `total` covers every step so far. A module is no longer reported once that share has fallen again.
    void setLostUpdates(std::size_t module, DType dtype, const UpdateCounts& total, std::size_t step);
    /// The same for the buffers that a step has updated.
    void setBufferLags(const std::vector<BufferLag>& lags, const Resolution& resolution, std::size_t step);

    /// The skips of a dynamic scale are notes, unless `skips` says that they keep the model from training.
    std::vector<Finding> all(const Skips& skips) const;

private:
    struct Loss {
        Finding finding;
        double share = 0;
        bool isNotable = true;
    };

    Finding at(FindingKind kind, Severity severity, const GradientFault& place, Moment moment) const;
    Finding keep(const Finding& finding);
    void judgeSkips(Finding& cause, const Skips& skips) const;
    /// Modules of one class share a finding, which names the worst of them.
    void appendByClass(const std::map<std::size_t, Loss>& losses, std::vector<Finding>& findings) const;

    const ModuleTree& m_tree;
    Recipe m_recipe;
    std::vector<Finding> m_findings;
    std::pair<std::string, std::string> m_lastSkip; ///< the operator and the line that caused it
    std::map<std::size_t, Loss> m_underflows;       ///< by module
    std::map<std::size_t, Loss> m_lostUpdates;
    std::map<std::size_t, Loss> m_bufferLags; ///< by tensor
    /// The operators and lines of the overflows that harm the gradients alone.
    std::set<std::pair<std::string, std::string>> m_harmfulToGradients;
};

} // namespace halfwise
