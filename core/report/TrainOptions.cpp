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
    constexpr double kLargestRate = 1e30; // what AdamW makes of it must still fit fp32
    const std::optional<double> rate = parseNumber(text);
    if (!rate || !(*rate >= 0 && *rate <= kLargestRate))
        throw badInput("'{}' is no learning rate. Use a number from 0 to 1e30, such as 5e-5.", text);
    return *rate;
}

OrderedJson Recipe::toJson() const
{
    return {{"steps", steps},
            {"optimizer", optimizerKey(optimizer)},
            {"lr", learningRate},
            {"loss_scale", lossScale.text()},
            {"master_weights", masterWeights}};
}

Recipe Recipe::fromJson(const Json& json)
{
    const Recipe usual;
    return {json.value("steps", usual.steps),
            parseOptimizer(json.value("optimizer", std::string(optimizerKey(usual.optimizer)))),
            json.value("lr", usual.learningRate), LossScale::parse(json.value("loss_scale", usual.lossScale.text())),
            json.value("master_weights", usual.masterWeights)};
}

OrderedJson TrainOptions::toJson() const
{
    OrderedJson json{{"device", device}, {"exact", exact}, {"reference", reference ? dtypeName(*reference) : "none"}};
    json.update(recipe.toJson());
    return json;
}

TrainOptions TrainOptions::fromJson(const Json& json)
{
    return {json.at("device"), json.at("exact"), dtypeFromName(json.at("reference").get<std::string>()),
            Recipe::fromJson(json)};
}

} // namespace halfwise
