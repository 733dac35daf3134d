#pragma once

#include <optional>
#include <string>

namespace halfwise {

/// The factor by which a training step multiplies the loss before the backward pass.
struct LossScale {
    enum class Kind { None, Static, Dynamic };

    Kind kind = Kind::None;
    double value = 1; ///< The loss scale at the first training step. A dynamic scale changes afterwards.

    /// Parses "none", "dynamic" or a number, or throws an error that lists those choices.
    static LossScale parse(std::string_view text);
    std::string text() const;
    bool operator==(const LossScale&) const = default;
};

/// The loss scale that a training run recommends.
struct ScaleAdvice {
    std::optional<double> scale;
    std::string reason; ///< A sentence or two for the user on why this loss scale, or none, is advised.
};

} // namespace halfwise
