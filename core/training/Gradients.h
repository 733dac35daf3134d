#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/StepDetail.h"
#include "core/training/Scaling.h"

namespace halfwise {

/// One gradient tensor of a backward pass: a parameter's, or what one step hands back to one of its operands.
struct GradientSite {
    /// The index of the gradient's program step: for a parameter its first reader, for the loss one past the last.
    std::size_t step = 0;
    std::size_t operand = 0;              ///< The index of the floating operand that receives this gradient.
    std::optional<std::size_t> parameter; ///< The parameter's index among the tree's tensors.
    DType dtype = DType::Fp32;            ///< The dtype of least range that the gradient passes through at this step.
    Statistics values;
    std::optional<Statistics> beforeCast; ///< For a cast step, the gradient's statistics before it is cast back.
    /// True if this is the gradient of one of the step's results, summed over its uses. `operand` indexes the results.
    bool isIncoming = false;
    /// The number of gradient values that are zero because a divisor inside the operator's derivative overflowed.
    std::uint64_t cancelled = 0;

    bool isFinite() const { return values.allFinite(); }
};

using BackwardMeasurement = std::vector<GradientSite>;

/// Returns the L2 norm of the parameters' gradients divided by `scale`. It is inf or NaN if one of their values is.
double gradientNorm(const BackwardMeasurement& sites, double scale);

/// Returns true if no parameter's gradient holds inf or NaN.
bool areGradientsFinite(const BackwardMeasurement& sites);

/// The place in a backward pass where gradients overflowed, vanished or became NaN.
struct GradientFault {
    std::size_t module = 0;
    std::string_view op;
    std::string_view source;
    DType dtype = DType::Fp32;
    std::uint64_t count = 0;
    bool isNan = false;
    /// The size of a gradient fault: for an underflow the share of the L2 norm lost, for a derivative that overflows
    /// internally the share of values zeroed, and for an overflow the true peak if that is known.
    double size = 0;
    std::size_t step = 0; ///< The index of the program step whose gradient went wrong.
};

/// The result of comparing one backward pass with the reference's.
struct GradientComparison {
    std::vector<ModuleTraining> modules;
    /// The modules whose own dtype flushed a notable share of their gradients to zero, in the order of the backward
    /// pass.
    std::vector<GradientFault> underflows;
    /// The modules whose gradients are zero only because another module flushed them.
    std::vector<std::size_t> starved;
    /// The operations whose derivative overflows internally, and so gives a gradient of zero.
    std::vector<GradientFault> cancellations;
    /// The place where the inf or NaN in the parameters' gradients began, if they hold any.
    std::optional<GradientFault> firstNonFinite;
};

/// Compares a backward pass with the reference's, which may be null. Also gives `advisor` the most exact values known
/// of each gradient that passes through fp16.
GradientComparison compareGradients(const ModuleTree& tree, const MeasuredPass& pass, const BackwardMeasurement& sites,
                                    const BackwardMeasurement* reference, double scale, ScaleAdvisor& advisor);

/// Returns where the inf or NaN in the parameters' gradients began, or nothing if they are finite.
std::optional<GradientFault> firstNonFiniteGradient(const ModuleTree& tree, const Program& program,
                                                    const BackwardMeasurement& sites);

} // namespace halfwise
