#pragma once

// Functions that follow values and gradients through a program, to find where an inf or NaN began.

#include "core/training/Gradients.h"

namespace halfwise {

/// Returns each step's module, followed by that of the loss. A loss function's steps get the module whose result they
/// take.
std::vector<std::size_t> modulesByStep(const Program& program);

struct Use {
    std::size_t step;
    bool isFork; ///< True if other steps read the value too.
};

/// Returns the first step that computes with the value in `slot`, or hands it to several others, across module
/// boundaries.
Use nextUse(const Program& program, std::size_t slot);

/// Returns the earliest step of the chain that carries inf or NaN to the loss, or nothing if it begins in the loss
/// function.
std::optional<std::size_t> originOfNonFiniteLoss(const MeasuredPass& pass);

/// Returns the overflowing step whose infinity `step` reads or makes, and so saves for its derivative, if there is one.
std::optional<std::size_t> overflowReaching(const MeasuredPass& pass, std::size_t step);

/// Returns the first site, in the order of the backward pass, of a chain that carries inf or NaN to a parameter's
/// gradient. A chain that is masked on the way does not count. Returns null if those gradients are finite.
const GradientSite* originOfNonFiniteGradients(const Program& program, const BackwardMeasurement& sites);

} // namespace halfwise
