#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/StepDetail.h"
#include "core/training/Scaling.h"

namespace halfwise {

/// One gradient tensor of a backward pass: a parameter's, or what one step hands back to one of its operands.
struct GradientSite {
    /// For a parameter, the first step that reads it. The loss's own gradient has one past the last.
    std::size_t step = 0;
    std::size_t operand = 0;              ///< among the step's floating arguments or its passages
    std::optional<std::size_t> parameter; ///< the tree's index
    DType dtype = DType::Fp32;            ///< the one of least range that it passes through there
    Statistics values;
    std::optional<Statistics> beforeCast; ///< where a cast is all that the step does
    /// It is rather the whole gradient of the step's result number `operand`: the sum of what its users handed back.
    bool isIncoming = false;
    /// The values that are zero because a divisor inside the operator's derivative overflowed.
    std::uint64_t cancelled = 0;

    bool isFinite() const { return values.allFinite(); }
};

using BackwardMeasurement = std::vector<GradientSite>;

/// The L2 norm of the parameters' gradients, which is inf or NaN if one of their values is.
double gradientNorm(const BackwardMeasurement& sites, double scale);

/// Whether the parameters' gradients are.
bool areGradientsFinite(const BackwardMeasurement& sites);

/// Where in a backward pass something went wrong.
struct GradientFault {
    std::size_t module = 0;
    std::string_view op;
    std::string_view source;
    DType dtype = DType::Fp32;
    std::uint64_t count = 0;
    bool isNan = false;
    /// The share of a norm that flushed, the share of values that were cancelled, or the true peak of an overflow if
    /// that is known.
    double size = 0;
    std::size_t step = 0; ///< of the program
};

/// One backward pass beside the reference's, by module.
struct GradientComparison {
    std::vector<ModuleTraining> modules;
    /// In the order of the backward pass, the modules whose own dtype flushed a notable share of their gradients.
    std::vector<GradientFault> underflows;
    /// The modules that only inherited such zeros.
    std::vector<std::size_t> starved;
    /// The operations whose derivative overflows to a gradient of zero.
    std::vector<GradientFault> cancellations;
    /// Where the inf or NaN in the parameters' gradients began.
    std::optional<GradientFault> firstNonFinite;
};

/// `reference` is null if there is none. The advisor hears of the truest values that are known at each fp16 site.
GradientComparison compareGradients(const ModuleTree& tree, const MeasuredPass& pass, const BackwardMeasurement& sites,
                                    const BackwardMeasurement* reference, double scale, ScaleAdvisor& advisor);

/// Where the inf or NaN in the parameters' gradients began. Absent if they are finite.
std::optional<GradientFault> firstNonFiniteGradient(const ModuleTree& tree, const Program& program,
                                                    const BackwardMeasurement& sites);

} // namespace halfwise
