#include "core/report/TrainOptions.h"

#include "core/base/Error.h"
#include "core/base/JsonInline.h"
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

// NOLINTBEGIN(readability-identifier-naming): the JSON library looks for these names

void to_json(OrderedJson& json, OptimizerKind value)
{
    json = optimizerKey(value);
}

void from_json(const Json& json, OptimizerKind& value)
{
    value = parseOptimizer(json.get<std::string>());
}

void to_json(OrderedJson& json, const LossScale& value)
{
    json = value.text();
}

void from_json(const Json& json, LossScale& value)
{
    value = LossScale::parse(json.get<std::string>());
}

// NOLINTEND(readability-identifier-naming)

// The list of examples gives only the keys that differ from the defaults.
HALFWISE_JSON(Recipe, ("steps", steps, Defaulted), ("optimizer", optimizer, Defaulted), ("lr", learningRate, Defaulted),
              ("loss_scale", lossScale, Defaulted), ("master_weights", masterWeights, Defaulted))
HALFWISE_JSON(TrainOptions, (kInline, settings), (kInline, recipe))

} // namespace halfwise
