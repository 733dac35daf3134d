#pragma once

#include <array>
#include <vector>

namespace halfwise {

/// The squared relative error that a rounding causes in each of a model's floating outputs. Output i adds to element i
/// % 4.
using Effect = std::array<double, 4>;

/// What rounding one value of the reference pass to a search's target dtype would do.
struct ProbedValue {
    bool isMeasured = false; ///< True if the probed slot holds a floating tensor, so that its rounding was measured.
    double peak = 0;         ///< The largest finite magnitude, without an attention mask's huge negative values.
    bool holdsMask = false;
    bool leadsToDecision = false;
    double squaredError = 0; ///< The squared rounding error, relative to the value itself.
    Effect effect{};         ///< The squared output errors that rounding this slot causes, to first order.
};

/// The sensitivity of the outputs to rounding each value, as measured by one batch's reference pass and its backward
/// passes.
struct Probe {
    enum class Work {
        Computes,
        Moves,
        Casts,
        Decides, ///< The step's result is discrete, as an argmax's is, so no gradient shows the effect of a rounding.
    };

    std::vector<ProbedValue> slots;
    std::vector<Work> steps;
};

} // namespace halfwise
