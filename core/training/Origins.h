#pragma once

// Follows values and gradients through a program, to where something began.

#include "core/training/Gradients.h"

namespace halfwise {

/// Each step's module, and last that of the loss. A loss function's steps have the module whose result they take.
std::vector<std::size_t> modulesByStep(const Program& program);

struct Use {
    std::size_t step;
    bool isFork; ///< other steps take the value too
};

/// The first step that computes with a value, or hands it to more than one other. Boundaries are followed.
Use nextUse(const Program& program, std::size_t slot);

/// The earliest step of the chain that carries inf or NaN to the loss. Absent if that begins in the loss function.
std::optional<std::size_t> originOfSpoiltLoss(const MeasuredPass& pass);

/// The overflow whose infinity a step takes or makes, and so keeps for its derivative.
std::optional<std::size_t> overflowReaching(const MeasuredPass& pass, std::size_t step);

/// The first site, in the order of the backward pass, of a chain that carries inf or NaN to a parameter. One that is
/// masked on the way does not count. Null if the parameters' gradients are finite.
const GradientSite* originOfSpoiltGradients(const Program& program, const BackwardMeasurement& sites);

} // namespace halfwise
