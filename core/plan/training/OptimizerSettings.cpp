#include "core/plan/training/OptimizerSettings.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

using Settings = OptimizerSettings;

std::string_view kindKey(OptimizerKind kind)
{
    return kind == OptimizerKind::Sgd ? "sgd" : "adamw";
}

OptimizerKind parseKind(std::string_view text)
{
    for (const OptimizerKind kind : {OptimizerKind::AdamW, OptimizerKind::Sgd}) {
        if (lowerCase(text) == kindKey(kind))
            return kind;
    }
    throw badInput("There is no optimiser named '{}'. Use sgd or adamw.", text);
}

/// Reads a setting that is not negative. The upper limit keeps AdamW's step size within fp32.
double parseSetting(std::string_view text, std::string_view what, std::string_view example)
{
    const std::optional<double> value = parseNumber(text);
    if (!value || !(*value >= 0 && *value <= 1e30))
        throw badInput("'{}' is no {}. Use a number from 0 to 1e30, such as {}.", text, what, example);
    return *value;
}

std::optional<double> parseIfGiven(std::string_view text, std::string_view what, std::string_view example)
{
    return trimmed(text).empty() ? std::nullopt : std::optional(parseSetting(text, what, example));
}

std::array<double, 2> parseBetas(const std::string& typed)
{
    std::string text = typed;
    std::ranges::replace_if(
        text, [](char letter) { return std::string_view("()[],").find(letter) != std::string_view::npos; }, ' ');
    const std::string_view both = trimmed(text);
    const std::size_t gap = std::min(both.find(' '), both.size());
    const std::array betas{parseNumber(both.substr(0, gap)).value_or(-1), parseNumber(both.substr(gap)).value_or(-1)};
    if (!std::ranges::all_of(betas, [](double beta) { return beta >= 0 && beta < 1; }))
        throw badInput("'{}' are no betas. Use two numbers from 0 to below 1, such as 0.9,0.95.", typed);
    return betas;
}

std::string exactText(std::optional<double> value)
{
    return value ? formatNumber(*value, 15) : "";
}

constexpr Option<Settings> kOptimizerOptions[] = {
    {.key = "optimizer",
     .valueName = "sgd|adamw",
     .help = "The optimiser (default adamw)",
     .format = [](const Settings& from) { return std::string(kindKey(from.kind)); },
     .parse = [](Settings& to, const std::string& text) { to.kind = parseKind(text); }},
    {.key = "lr",
     .valueName = "X",
     .help = "The learning rate (default 1e-3)",
     .format = [](const Settings& from) { return exactText(from.learningRate); },
     .parse = [](Settings& to,
                 const std::string& text) { to.learningRate = parseSetting(text, "learning rate", "5e-5"); }},
    {.key = "momentum",
     .valueName = "X",
     .help = "SGD's momentum (default 0)",
     .format = [](const Settings& from) { return exactText(from.momentum); },
     .parse = [](Settings& to, const std::string& text) { to.momentum = parseSetting(text, "momentum", "0.9"); }},
    {.key = "betas",
     .valueName = "X,Y",
     .help = "AdamW's betas (default 0.9,0.999)",
     .format = [](const Settings& from) { return exactText(from.betas[0]) + ',' + exactText(from.betas[1]); },
     .parse = [](Settings& to, const std::string& text) { to.betas = parseBetas(text); }},
    {.key = "eps",
     .valueName = "X",
     .help = "AdamW's epsilon (default 1e-8)",
     .format = [](const Settings& from) { return exactText(from.epsilon); },
     .parse = [](Settings& to, const std::string& text) { to.epsilon = parseSetting(text, "epsilon", "1e-6"); }},
    {.key = "weight_decay",
     .valueName = "X",
     .help = "The weight decay (default 0.01 for AdamW, and 0 for SGD)",
     .format = [](const Settings& from) { return exactText(from.weightDecay); },
     .parse = [](Settings& to,
                 const std::string& text) { to.weightDecay = parseIfGiven(text, "weight decay", "0.1"); }},
    {.key = "clip_norm",
     .valueName = "X",
     .help = "Scale the gradients down to at most this norm, as clip_grad_norm_ does",
     .format = [](const Settings& from) { return exactText(from.clipNorm); },
     .parse = [](Settings& to, const std::string& text) { to.clipNorm = parseIfGiven(text, "norm to clip to", "1"); }},
    {.key = "accumulate",
     .valueName = "N",
     .help = "Make each step from the mean gradient of N batches (default 1)",
     .format = [](const Settings& from) { return std::to_string(from.accumulate); },
     .parse = [](Settings& to,
                 const std::string& text) { to.accumulate = parseStepCount(text, 1, "number of batches"); }},
    {.key = "warmup",
     .valueName = "N",
     .help = "Raise the learning rate evenly over the first N steps (default 0)",
     .format = [](const Settings& from) { return std::to_string(from.warmup); },
     .parse = [](Settings& to, const std::string& text) { to.warmup = parseStepCount(text, 0, "number of steps"); }},
};

} // namespace

std::span<const Option<OptimizerSettings>> optimizerOptions()
{
    return kOptimizerOptions;
}

std::size_t parseStepCount(std::string_view text, std::size_t least, std::string_view what)
{
    constexpr std::size_t kMost = 10'000'000;
    const double count = parseNumber(text).value_or(-1);
    if (!(count >= static_cast<double>(least) && count <= kMost) || count != std::floor(count))
        throw badInput("'{}' is no {}. Use a whole number from {} to {}.", text, what, least, formatCount(kMost));
    return static_cast<std::size_t>(count);
}

std::string OptimizerSettings::name() const
{
    return !ownClass.empty() ? ownClass : kind == OptimizerKind::Sgd ? "SGD" : "AdamW";
}

std::string OptimizerSettings::key() const
{
    return lowerCase(name());
}

double OptimizerSettings::rateAt(std::size_t step) const
{
    return step < warmup ? learningRate * (static_cast<double>(step + 1) / static_cast<double>(warmup)) : learningRate;
}

bool OptimizerSettings::takes(std::string_view key) const
{
    return kind == OptimizerKind::Sgd ? key != "betas" && key != "eps" : key != "momentum";
}

void OptimizerSettings::check() const
{
    for (const Option<Settings>& option : optimizerOptions()) {
        if (!takes(option.key) && option.get(*this) != option.get({}))
            throw badInput("{} has no {}. Leave that out, or add --optimizer {}.", name(), option.name(),
                           kindKey(kind == OptimizerKind::Sgd ? OptimizerKind::AdamW : OptimizerKind::Sgd));
    }
}

std::string OptimizerSettings::changes() const
{
    std::vector<std::string> changed;
    for (const Option<Settings>& option : optimizerOptions().subspan(2)) {
        if (option.get(*this) != option.get({}))
            changed.push_back(option.name().substr(2) + ' ' + option.get(*this));
    }
    return fmt::format("{}", fmt::join(changed, ", "));
}

HALFWISE_JSON_AS(OptimizerKind, kindKey(value), parseKind(json.get<std::string>()))

// The list of examples gives only the keys that differ from the defaults.
HALFWISE_JSON(OptimizerSettings, ("optimizer", kind, Defaulted), ("lr", learningRate, Defaulted),
              ("momentum", momentum, Defaulted), ("betas", betas, Defaulted), ("eps", epsilon, Defaulted),
              ("weight_decay", weightDecay, Defaulted), ("clip_norm", clipNorm, Defaulted),
              ("accumulate", accumulate, Defaulted), ("warmup", warmup, Defaulted),
              ("optimizer_class", ownClass, OmittedIfEmpty))

} // namespace halfwise
