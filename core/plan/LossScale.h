#pragma once

#include <optional>
#include <string>

namespace halfwise {

/// What the loss is multiplied by before the backward pass.
struct LossScale {
    enum class Kind { None, Static, Dynamic };

    Kind kind = Kind::None;
    double value = 1; ///< at the start

    /// Reads "none", "dynamic" or a number, or throws an error that says so.
    static LossScale parse(std::string_view text);
    std::string text() const;
    bool operator==(const LossScale&) const = default;
};

/// The loss scale that a training run recommends.
struct ScaleAdvice {
    std::optional<double> scale;
    std::string reason; ///< A sentence or two for the user.
};

} // namespace halfwise
