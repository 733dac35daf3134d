#pragma once

#include <array>
#include <vector>

namespace halfwise {

/// A squared relative error for each of the model's floating outputs. Further outputs share these places in turn.
using Effect = std::array<double, 4>;

/// What rounding one value of the reference pass to the target would do.
struct ProbedValue {
    bool isMeasured = false; ///< it is a floating tensor
    double peak = 0;         ///< its largest finite magnitude, masks aside
    bool holdsMask = false;
    bool leadsToDecision = false;
    double squaredError = 0; ///< relative to the value itself
    Effect effect{};         ///< to first order, through the uses of this very slot
};

/// One batch's pass in the reference, with its backward passes.
struct Probe {
    enum class Work {
        Computes,
        Moves,
        Casts,
        Decides, ///< its result goes in steps, as an argmax's does, so no gradient shows what a rounding does to it
    };

    std::vector<ProbedValue> slots;
    std::vector<Work> steps;
};

} // namespace halfwise
