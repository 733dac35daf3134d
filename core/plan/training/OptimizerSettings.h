#pragma once

#include "core/base/Json.h"
#include "core/base/OptionTable.h"

#include <array>
#include <span>

namespace halfwise {

enum class OptimizerKind { AdamW, Sgd };

/// How gradients update the weights, with the meanings and the defaults of `torch.optim`. A plan does not store it.
struct OptimizerSettings {
    OptimizerKind kind = OptimizerKind::AdamW;
    double learningRate = 1e-3;
    double momentum = 0;
    std::optional<double> weightDecay; ///< Absent for the optimiser's default.
    std::optional<double> clipNorm;
    std::array<double, 2> betas{0.9, 0.999};
    double epsilon = 1e-8;
    std::size_t accumulate = 1; ///< The number of batches whose mean gradient makes one update.
    std::size_t warmup = 0;     ///< The number of steps over which the learning rate rises evenly to its full value.
    /// The class of a watched program's optimiser. `kind` is then AdamW if it has an epsilon, and SGD otherwise.
    std::string ownClass;

    /// Returns the optimiser's name for a sentence, such as "AdamW".
    std::string name() const;
    /// Returns the name in lower case, as --optimizer and a finding's operator have it.
    std::string key() const;
    double decay() const { return weightDecay.value_or(kind == OptimizerKind::AdamW ? 0.01 : 0); }
    double rateAt(std::size_t step) const;
    /// Returns true if the option with this key has a meaning for this kind of optimiser.
    bool takes(std::string_view key) const;
    /// Throws a bad-input error if a setting has been changed that this kind of optimiser does not take.
    void check() const;
    /// Lists the settings beyond the learning rate that differ from their defaults, as in "momentum 0.9, warmup 10".
    std::string changes() const;

    bool operator==(const OptimizerSettings&) const = default;
};
HALFWISE_DECLARE_JSON(OptimizerSettings);

/// The table of the optimiser's options. The first two are its kind and its learning rate. Parsing a bad value throws a
/// bad-input error that says what is allowed.
std::span<const Option<OptimizerSettings>> optimizerOptions();

/// Reads a whole number from `least` to ten million. `what` names it in the error, as in "number of steps".
std::size_t parseStepCount(std::string_view text, std::size_t least, std::string_view what);

} // namespace halfwise
