#pragma once

#include "core/analysis/MeasuredPass.h"

namespace halfwise {

constexpr double kNotableEpsilons = 10;
constexpr double kNotableGrowth = 4;

/// A module call whose finite result is off by over 10 epsilons, and by 4 times more than its arguments.
struct LossyCall {
    std::size_t enter; ///< its first step and its last
    std::size_t leave;
    double error;
    double inputError;
    DType dtype; ///< the coarsest within it or, if that is a wide one, before it
};

/// The innermost such calls. One with a step that is `explained` by another finding does not count, nor any around it.
std::vector<LossyCall> findLossyCalls(const MeasuredPass& pass, const Resolution& resolution,
                                      const std::vector<bool>& explained);

struct Growth {
    std::size_t step;
    double factor;
};

/// The call's operation whose result is off by the most times more than its operands. `errors` is by step.
Growth largestGrowth(const Program& program, const LossyCall& call, const std::map<std::size_t, double>& errors);

} // namespace halfwise
