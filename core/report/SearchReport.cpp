#include "core/report/SearchReport.h"

#include "core/base/ByteSize.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/Runtimes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// Returns the metrics of the batches that chose the plan, and those of the held-out batches if there are any.
std::pair<OutputMetrics, std::optional<OutputMetrics>> split(const Candidate& candidate, std::size_t heldOut)
{
    const std::span batches(candidate.batches);
    return {OutputMetrics::over(batches.first(batches.size() - heldOut)),
            heldOut > 0 ? std::optional(OutputMetrics::over(batches.last(heldOut))) : std::nullopt};
}

} // namespace

HALFWISE_JSON(OutputMetrics, ("error", error), ("loss", loss), ("reference_loss", referenceLoss),
              ("top1_agreement", agreement), ("kl_divergence", divergence))
HALFWISE_JSON(WideModule, ("path", path), ("dtype", dtype), ("bytes", bytes), ("reason", reason))
HALFWISE_JSON(Calibration, ("options", options), ("digest", digest))
HALFWISE_JSON(Candidate, ("plain", plain), ("error", errorIfRun()), ("bytes", bytes), ("rules", rules),
              ("repairs", repairs), ("batches", batches), ("wide", wide), ("metrics", metricsJson(), OmittedIfEmpty),
              ("formats", formats, OmittedIfEmpty), ("runtimes", runtimes, OmittedIfEmpty),
              ("estimate", estimate, OmittedIfEmpty), ("calibration", calibration, OmittedIfEmpty))

namespace fields {
HALFWISE_JSON(SearchReport, ("verified", verification.equal), ("verification", verification.sentence()),
              ("notes", notes), ("best", best), ("tried", tried), ("ladder", ladder, OmittedIfEmpty),
              ("frontier", frontier, OmittedIfEmpty))
} // namespace fields

void to_json(OrderedJson& json, const SearchReport& value)
{
    // The winning plan and its metrics are repeated at the top level, ahead of the declared fields.
    json = {{"met", value.met}, {"passes", value.passes}};
    json.update(OrderedJson(value.options));
    json.update(OrderedJson(value.chosen()));
    json.erase("plain");
    json.update(OrderedJson(OutputMetrics::over(value.chosen().batches)));
    json["error"] = value.chosen().errorIfRun();
    json["held_out"] = split(value.chosen(), value.heldOut).second;
    if (value.heldOut > 0)
        json["held_out"]["batches"] = value.heldOut;
    OrderedJson rest;
    fields::to_json(rest, value);
    json.update(rest);
}

void from_json(const Json& json, SearchReport& value)
{
    value = {.options = json.get<SearchOptions>(), .met = json.at("met"), .passes = json.at("passes")};
    fields::from_json(json, value);
    value.heldOut = json.at("held_out").is_null() ? 0 : json["held_out"].at("batches").get<std::size_t>();
}

OutputMetrics OutputMetrics::over(std::span<const OutputMetrics> batches)
{
    OutputMetrics all{batches.size()};
    for (const OutputMetrics& batch : batches)
        all.error = std::max(all.error, batch.error);
    for (const auto mean :
         {&OutputMetrics::loss, &OutputMetrics::referenceLoss, &OutputMetrics::agreement, &OutputMetrics::divergence}) {
        double sum = 0;
        int count = 0;
        for (const OutputMetrics& batch : batches) {
            sum += (batch.*mean).value_or(0);
            count += batch.*mean ? 1 : 0;
        }
        all.*mean = count > 0 ? std::optional(sum / count) : std::nullopt;
    }
    return all;
}

std::string OutputMetrics::summary() const
{
    std::string text = "error " + errorText(error);
    if (loss && referenceLoss)
        text += fmt::format(", loss {} (reference {})", formatNumber(*loss, 5), formatNumber(*referenceLoss, 5));
    if (agreement && divergence)
        text += fmt::format(", agreement {}%, KL divergence {}", formatNumber(std::floor(*agreement * 1000) / 10, 4),
                            formatNumber(*divergence, 2));
    return text;
}

OrderedJson Candidate::metricsJson() const
{
    return evaluation ? evaluation->metricsJson() : OrderedJson();
}

double Candidate::harm() const
{
    const OutputMetrics all = OutputMetrics::over(batches);
    const double value = std::isfinite(all.error) ? all.divergence.value_or(all.error) : HUGE_VAL;
    return std::isnan(value) ? HUGE_VAL : value;
}

void Candidate::calibrateOn(const Plan& start, const std::string& digest)
{
    if (start.rounding == Rounding::Gptq && !formats.empty())
        calibration = {start.calibration.value_or(Calibration()).options, digest};
}

std::string Candidate::label() const
{
    if (plain) {
        const bool hasPins =
            !estimate ? plain->dtype() && rules != std::vector<Rule>{{"*", *plain}} : formats.size() > 1;
        return fmt::format("plain {}{}", plain->name(), hasPins ? " with the pins" : "");
    }
    std::set<int> bits;
    for (const auto& [name, size] : formats)
        bits.insert(LowBitFormat::parse(name).bits);
    std::vector<std::string> words;
    std::ranges::transform(bits, std::back_inserter(words), [](int count) { return std::to_string(count); });
    return bits.empty() ? formatCount(wide.size(), "wide module", "wide modules")
                        : listing(words, words.size()) + " bits";
}

CheckedPlan Candidate::planAfter(const Plan& start) const
{
    Plan plan{rules};
    plan.lossScale = start.lossScale;
    plan.masterWeights = start.masterWeights;
    plan.pins = start.pins;
    plan.rounding = calibration ? Rounding::Gptq : Rounding::Nearest;
    plan.calibration = calibration;
    return {plan, repairs};
}

std::string SearchReport::verdict() const
{
    const SearchGoal& goal = options.goal;
    const Candidate& plan = chosen();
    if (plan.batches.empty())
        return fmt::format("No plan fits {}. The smallest with these formats takes {}.",
                           formatBytes(goal.maxBytes.value_or(0)), formatBytes(plan.bytes));
    const bool showsDivergence = goal.budget && OutputMetrics::over(plan.batches).divergence;
    const std::string figures =
        fmt::format("takes {}, {}", formatBytes(plan.bytes),
                    !std::isfinite(plan.error()) ? "and its outputs are not finite, or change a choice or a branch"
                    : showsDivergence            ? fmt::format("with an error of {} and a KL divergence of {}",
                                                               errorText(plan.error()), formatNumber(plan.harm(), 2))
                                                 : "with an error of " + errorText(plan.error()));
    std::vector<std::string> wishes;
    if (goal.tolerance)
        wishes.push_back("meets the tolerance of " + formatNumber(*goal.tolerance * 100, 6) + '%');
    if (goal.maxBytes)
        wishes.push_back("fits " + formatBytes(*goal.maxBytes));
    for (const Requirement& requirement : goal.measure.requirements)
        wishes.push_back("meets " + requirement.text());
    const std::string wish = listing(wishes, wishes.size());
    if (!met)
        return fmt::format("No plan was found that {}{}. The best {}.", goal.tolerance ? "" : "holds the values and ",
                           wish, figures);
    return fmt::format("Found a plan that {}, in {} passes. It {}.", wish, passes, figures);
}

std::vector<std::string> SearchReport::evidence(const Candidate& candidate) const
{
    if (candidate.batches.empty())
        return {};
    const auto [fitted, unseen] = split(candidate, heldOut);
    std::vector lines{fmt::format("On {}: {}.", formatCount(fitted.batches, "batch", "batches"), fitted.summary())};
    if (unseen)
        lines.push_back(
            fmt::format("On {} held out: {}.", formatCount(heldOut, "batch", "batches"), unseen->summary()));
    if (candidate.calibration)
        lines.push_back(fmt::format("GPTQ was calibrated on those batches of {}, so expect more harm on other data.",
                                    candidate.calibration->label()));
    if (candidate.evaluation)
        lines.push_back(fmt::format("On {}: {}", formatCount(candidate.evaluation->samples(), "sample", "samples"),
                                    candidate.evaluation->verdict()));
    if (!candidate.formats.empty())
        lines.push_back(describeRuntimes(candidate.runtimes));
    return lines;
}

} // namespace halfwise
