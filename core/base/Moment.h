#pragma once

#include <compare>
#include <cstddef>

namespace halfwise {

/// The three parts of a training step.
enum class Phase { Forward, Backward, Optimizer };

/// The training step, and the phase within it, at which a finding first showed.
struct Moment {
    std::size_t step = 0;
    Phase phase = Phase::Forward;

    auto operator<=>(const Moment&) const = default; // NOLINT(modernize-use-nullptr): it misreads the comparison with 0
};

} // namespace halfwise
