#include "core/report/TrainOptions.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

std::string_view optimizerKey(OptimizerKind kind)
{
    return kind == OptimizerKind::Sgd ? "sgd" : "adamw";
}

std::string_view optimizerName(OptimizerKind kind)
{
    return kind == OptimizerKind::Sgd ? "SGD" : "AdamW";
}

OptimizerKind parseOptimizer(std::string_view text)
{
    for (const OptimizerKind kind : {OptimizerKind::AdamW, OptimizerKind::Sgd}) {
        if (lowerCase(text) == optimizerKey(kind))
            return kind;
    }
    throw badInput("There is no optimiser named '{}'. Use sgd or adamw.", text);
}

std::size_t parseSteps(std::string_view text)
{
    const double steps = parseNumber(text).value_or(0);
    if (!(steps >= 1 && steps <= Recipe::kMaxSteps) || steps != std::floor(steps))
        throw badInput("'{}' is no number of steps. Use a whole number from 1 to {}.", text,
                       formatCount(Recipe::kMaxSteps));
    return static_cast<std::size_t>(steps);
}

double parseLearningRate(std::string_view text)
{
    constexpr double kLargestRate = 1e30; // AdamW's step size must still fit fp32
    const std::optional<double> rate = parseNumber(text);
    if (!rate || !(*rate >= 0 && *rate <= kLargestRate))
        throw badInput("'{}' is no learning rate. Use a number from 0 to 1e30, such as 5e-5.", text);
    return *rate;
}

HALFWISE_JSON_AS(OptimizerKind, optimizerKey(value), parseOptimizer(json.get<std::string>()))
HALFWISE_JSON_AS(LossScale, value.text(), LossScale::parse(json.get<std::string>()))

// The list of examples gives only the keys that differ from the defaults.
HALFWISE_JSON(Recipe, ("steps", steps, Defaulted), ("optimizer", optimizer, Defaulted), ("lr", learningRate, Defaulted),
              ("loss_scale", lossScale, Defaulted), ("master_weights", masterWeights, Defaulted))
HALFWISE_JSON(TrainOptions, (kInline, settings), (kInline, recipe))

} // namespace halfwise
