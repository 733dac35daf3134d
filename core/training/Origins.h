#pragma once

// Functions that follow values and gradients through a program, to find where an inf or NaN began.

#include "core/training/Gradients.h"

namespace halfwise {

/// Returns the module to blame for each program step, with one more entry for the loss. A step of the loss function is
/// blamed on the module whose result it takes.
std::vector<std::size_t> modulesByStep(const Program& program);

struct Use {
    std::size_t step;
    bool isFork; ///< True if several program steps read the value, and `step` is only the first.
};

/// Returns the first step that computes with the value in `slot`, or hands it to several others, across module
/// boundaries.
Use nextUse(const Program& program, std::size_t slot);

/// Returns the earliest step of the chain that carries inf or NaN to the loss, or nothing if it begins in the loss
/// function.
std::optional<std::size_t> originOfNonFiniteLoss(const MeasuredPass& pass);

/// Returns the overflowing step whose infinity `step` reads or makes, and so saves for its derivative, if there is one.
std::optional<std::size_t> overflowReaching(const MeasuredPass& pass, std::size_t step);

/// Returns the gradient at which the backward pass first made an inf or NaN that reaches a parameter's gradient.
/// Returns null if the parameters' gradients are finite.
const GradientSite* originOfNonFiniteGradients(const Program& program, const BackwardMeasurement& sites);

} // namespace halfwise
