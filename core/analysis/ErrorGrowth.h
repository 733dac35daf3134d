#pragma once

// Finds where the distance of a pass from its reference grows.

#include "core/analysis/MeasuredPass.h"

#include <functional>

namespace halfwise {

/// A relative error counts as large once it exceeds this many times its dtype's machine epsilon.
constexpr double kNotableEpsilons = 10;
/// A module or an operation magnifies an error notably if its result is this many times further off than its operands.
constexpr double kNotableGrowth = 4;

/// A module call whose finite result has a notable error, which is also notably larger than that of its arguments.
struct LossyCall {
    std::size_t enter; ///< The index of the program step that enters the module.
    std::size_t leave; ///< The index of the program step that leaves the module.
    double error;
    double inputError;
    DType dtype; ///< The least precise dtype in the module call or, if none there is fp16 or bf16, before it.
};

/// Runs a batch again, and returns the error of each operation within the given module calls, by program step.
using ErrorsWithin = std::function<std::map<std::size_t, double>(const std::vector<LossyCall>&)>;
/// Runs the reference with nothing rounded but one input, up to and including `lastStep` of the plan's program, and
/// returns by step the error of each operation's and each call's results.
using ErrorsFromInput = std::function<std::map<std::size_t, double>(const InputCast&, std::size_t lastStep)>;

/// Returns the innermost module calls that notably magnify the error, except those with a step that `isExplained`.
std::vector<LossyCall> findLossyCalls(const MeasuredPass& pass, const Resolution& resolution,
                                      const std::function<bool(std::size_t step)>& isExplained);

/// The factor by which one step's result is further from the reference than its operands.
struct Growth {
    std::size_t step;
    double factor;
};

/// Returns the operation of a call at which the error grows by the largest factor. `errors` is keyed by step.
Growth largestGrowth(const Program& program, const LossyCall& call, const std::map<std::size_t, double>& errors);

} // namespace halfwise
