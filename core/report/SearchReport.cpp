#include "core/report/SearchReport.h"

#include "core/base/ByteSize.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr std::array<std::pair<const char*, std::optional<double> Closeness::*>, 4> kMeans{
    {{"loss", &Closeness::loss},
     {"reference_loss", &Closeness::referenceLoss},
     {"top1_agreement", &Closeness::agreement},
     {"kl_divergence", &Closeness::divergence}}};

DType dtypeIn(const Json& name)
{
    return parsePlanDType(name.get<std::string>());
}

std::pair<Closeness, std::optional<Closeness>> split(const Candidate& candidate, std::size_t heldOut)
{
    const std::span batches(candidate.batches);
    return {Closeness::over(batches.first(batches.size() - heldOut)),
            heldOut > 0 ? std::optional(Closeness::over(batches.last(heldOut))) : std::nullopt};
}

} // namespace

Closeness Closeness::over(std::span<const Closeness> batches)
{
    Closeness all{batches.size()};
    for (const Closeness& batch : batches)
        all.error = std::max(all.error, batch.error);
    for (const auto& [key, mean] : kMeans) {
        double sum = 0;
        int count = 0;
        for (const Closeness& batch : batches) {
            sum += (batch.*mean).value_or(0);
            count += batch.*mean ? 1 : 0;
        }
        all.*mean = count > 0 ? std::optional(sum / count) : std::nullopt;
    }
    return all;
}

std::string Closeness::summary() const
{
    std::string text = "error " + formatNumber(error);
    if (loss && referenceLoss)
        text += fmt::format(", loss {} (reference {})", formatNumber(*loss, 5), formatNumber(*referenceLoss, 5));
    if (agreement && divergence)
        text += fmt::format(", top-1 agreement {}%, KL divergence {}",
                            formatNumber(std::floor(*agreement * 1000) / 10, 4), formatNumber(*divergence, 2));
    return text;
}

OrderedJson Closeness::toJson() const
{
    OrderedJson json{{"error", error}};
    for (const auto& [key, mean] : kMeans)
        json[key] = this->*mean;
    return json;
}

std::string Candidate::label() const
{
    if (plain)
        return fmt::format("plain {}{}", dtypeName(*plain),
                           rules == Plan::uniform(*plain).rules ? "" : " with the pins");
    return formatCount(wide.size(), "wide module", "wide modules");
}

CheckedPlan Candidate::planAfter(const Plan& start) const
{
    Plan plan{rules};
    plan.lossScale = start.lossScale;
    plan.masterWeights = start.masterWeights;
    plan.pins = start.pins;
    return {plan, repairs};
}

OrderedJson Candidate::toJson() const
{
    OrderedJson json{{"plain", plain ? OrderedJson(dtypeName(*plain)) : OrderedJson()},
                     {"error", error()},
                     {"bytes", bytes},
                     {"rules", rulesToJson(rules)},
                     {"repairs", repairsToJson(repairs)},
                     {"batches", OrderedJson::array()},
                     {"wide", OrderedJson::array()}};
    for (const Closeness& batch : batches)
        json["batches"].push_back(batch.toJson());
    for (const WideModule& module : wide)
        json["wide"].push_back({{"path", module.path},
                                {"dtype", dtypeName(module.dtype)},
                                {"bytes", module.bytes},
                                {"reason", module.reason}});
    return json;
}

Candidate Candidate::fromJson(const Json& json)
{
    Candidate candidate{json.at("plain").is_null() ? std::nullopt : std::optional(dtypeIn(json["plain"])),
                        rulesFromJson(json.at("rules"), "A plan that was tried"),
                        json.at("bytes"),
                        {},
                        repairsFromJson(json.at("repairs"))};
    for (const Json& measured : json.at("batches")) {
        Closeness& batch =
            candidate.batches.emplace_back(Closeness{1, measured.at("error").get<std::optional<double>>().value()});
        for (const auto& [key, mean] : kMeans)
            batch.*mean = measured.at(key).get<std::optional<double>>();
    }
    for (const Json& module : json.at("wide"))
        candidate.wide.push_back(
            {module.at("path"), dtypeIn(module.at("dtype")), module.at("bytes"), module.at("reason")});
    return candidate;
}

std::string SearchReport::verdict() const
{
    const SearchGoal& goal = options.goal;
    const Candidate& plan = chosen();
    const std::string figures =
        fmt::format("takes {}, {}", formatBytes(plan.bytes),
                    std::isfinite(plan.error()) ? "with an error of " + formatNumber(plan.error())
                                                : "and its outputs are not finite, or change a choice or a branch");
    const std::string tolerance = goal.tolerance ? "meets the tolerance of " + formatNumber(*goal.tolerance, 6) : "";
    const std::string size = goal.maxBytes ? "fits " + formatBytes(*goal.maxBytes) : "";
    const std::string wish = tolerance + (goal.tolerance && goal.maxBytes ? " and " : "") + size;
    if (!met)
        return fmt::format("No plan was found that {}{}. The best {}.", goal.tolerance ? "" : "holds the values and ",
                           wish, figures);
    return fmt::format("Found a plan that {}, in {} passes. It {}.", wish, passes, figures);
}

std::vector<std::string> SearchReport::evidence(const Candidate& candidate) const
{
    const auto [fitted, unseen] = split(candidate, heldOut);
    std::vector lines{fmt::format("On {}: {}.", formatCount(fitted.batches, "batch", "batches"), fitted.summary())};
    if (unseen)
        lines.push_back(
            fmt::format("On {} held out: {}.", formatCount(heldOut, "batch", "batches"), unseen->summary()));
    return lines;
}

OrderedJson SearchReport::toJson() const
{
    OrderedJson json{{"met", met}, {"passes", passes}};
    json.update(OrderedJson(options));
    json.update(chosen().toJson());
    json.erase("plain");
    json.update(Closeness::over(chosen().batches).toJson());
    const std::optional<Closeness> unseen = split(chosen(), heldOut).second;
    json["held_out"] = unseen ? unseen->toJson() : OrderedJson();
    if (unseen)
        json["held_out"]["batches"] = heldOut;
    json.update({{"verified", verification.equal ? OrderedJson(*verification.equal) : OrderedJson()},
                 {"verification", verification.sentence()},
                 {"notes", notes},
                 {"best", *best},
                 {"tried", OrderedJson::array()}});
    for (const Candidate& candidate : tried)
        json["tried"].push_back(candidate.toJson());
    return json;
}

SearchReport SearchReport::fromJson(const Json& json)
{
    SearchReport report{
        json.get<SearchOptions>(), {}, json.at("best").get<std::size_t>(), json.at("met"), json.at("passes")};
    for (const Json& candidate : json.at("tried"))
        report.tried.push_back(Candidate::fromJson(candidate));
    report.heldOut = json.at("held_out").is_null() ? 0 : json["held_out"].at("batches").get<std::size_t>();
    json.at("notes").get_to(report.notes);
    return report;
}

} // namespace halfwise
