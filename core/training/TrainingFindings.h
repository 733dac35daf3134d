#pragma once

#include "core/report/options/TrainOptions.h"
#include "core/training/Gradients.h"

namespace halfwise {

/// A buffer, such as a running variance, in which a forward pass has made inf or NaN.
struct BufferOverflow {
    std::size_t tensor = 0;
    std::uint64_t count = 0;
};

/// How far a half buffer lags behind the values that the same updates give in fp32. The figures are L2 norms.
struct BufferLag {
    std::size_t tensor = 0;
    std::uint64_t count = 0; ///< The number of buffer values that an update left unchanged but would move in fp32.
    double lag = 0;          ///< The L2 distance of the buffer's stuck values from what fp32 would hold.
    double movement = 0;     ///< The L2 distance that the buffer's fp32 copy has moved since training began.
    /// The L2 norm of the buffer's fp32 copy, times the share of the way to its limit that a moving average has come.
    /// `lag / reach` is the relative error at which the average settles. A counter has no limit, and a reach of 0.
    double reach = 0;
};

struct BufferMeasurement {
    std::vector<BufferOverflow> overflows;
    std::vector<BufferLag> lags;
};

/// The training steps that the loss scaler has just skipped in a row. `count` is 0 unless a lower scale might save the
/// last.
struct Skips {
    std::size_t count = 0;
    std::size_t step = 0; ///< The index of the latest training step, whether or not it was skipped.
    double scale = 1;     ///< The loss scale of the latest training step.
};

/// Returns the subject of a sentence about an operator's derivative, such as "The backward pass of aten.sqrt.default".
std::string backwardOf(std::string_view op);
/// Explains an update that makes weights inf or NaN or, if it `stalls`, keeps them from ever moving. `dtype` is the one
/// that the optimiser works in, and `held` that of the model's weights.
std::string nonFiniteUpdateMessage(const OptimizerSettings& optimizer, DType dtype, DType held, bool stalls);

/// Writes the findings of a training run, and keeps each cause once, at the first step that showed it. A method that
/// returns a finding returns it as it holds at that step, without the counts of earlier steps.
class TrainingFindings
{
public:
    /// Both arguments must outlive this object. They may change, as long as the tree's modules keep their indices.
    TrainingFindings(const ModuleTree& tree, const Recipe& recipe) : m_tree(tree), m_recipe(recipe) {}

    Finding addForward(Finding finding, std::size_t step);
    /// Returns the finding in `findings` that made a training step's loss inf or NaN. If none did, adds a new one.
    Finding explainNonFiniteLoss(const MeasuredPass& pass, const std::vector<Finding>& findings, std::size_t step);
    Finding addBufferOverflow(const BufferOverflow& buffer, DType dtype, std::size_t step);
    /// Reports an overflow at the program's step `origin` that leaves its module's result right, but that the backward
    /// pass turns into `fault`. The error replaces the forward pass's note on that overflow.
    Finding addOverflowInDerivative(const MeasuredPass& pass, std::size_t origin, const GradientFault& fault,
                                    std::size_t step);
    Finding addNonFiniteGradient(const GradientFault& fault, double scale, bool failsAtAnyScale, std::size_t step);
    /// Reports an update that makes inf or NaN. `dtype` is the one that the optimiser works in, and `held` that of the
    /// model's weights.
    Finding addNonFiniteUpdate(std::size_t module, DType dtype, DType held, const UpdateCounts& counts,
                               std::size_t step);

    void addCancellation(const GradientFault& fault, std::size_t step);
    void addNonFiniteReferenceLoss(const MeasuredPass& reference, std::size_t step);
    void addNonFiniteReferenceGradient(const GradientFault& fault, std::size_t step);
    void addUnderflows(const GradientComparison& gradients, double scale, std::size_t step);
    /// Reports a module whose updates are rounded away, judged by the `total` of all training steps, or withdraws that.
    void setLostUpdates(std::size_t module, DType dtype, const UpdateCounts& total, std::size_t step);
    /// Reports the buffers whose updates are rounded away, or withdraws the findings of those that have caught up.
    void setBufferLags(const std::vector<BufferLag>& lags, const Resolution& resolution, std::size_t step);

    /// Returns all findings, by training step and phase. Updates that a dynamic loss scale skipped are only notes,
    /// unless `skips` shows that they prevent training.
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
    /// Appends one finding for each class of module, which names the worst module of that class.
    void appendByClass(const std::map<std::size_t, Loss>& losses, std::vector<Finding>& findings) const;

    const ModuleTree& m_tree;
    const Recipe& m_recipe;
    std::vector<Finding> m_findings;
    std::pair<std::string, std::string> m_lastSkip; ///< The operator and the source line that caused the last skip.
    std::map<std::size_t, Loss> m_underflows;       ///< The gradient underflows, by module.
    std::map<std::size_t, Loss> m_lostUpdates;
    std::map<std::size_t, Loss> m_bufferLags; ///< The lagging buffers, by tensor.
    /// The operators and source lines of the overflows that harm only the gradients.
    std::set<std::pair<std::string, std::string>> m_harmfulToGradients;
};

} // namespace halfwise
