#include "core/report/findings/Finding.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

// The names of each enumeration's values, in their order.
constexpr std::array<std::string_view, 3> kSeverityNames{"error", "warning", "note"};
constexpr std::array<std::string_view, 3> kPhaseNames{"forward", "backward", "optimizer"};
constexpr std::array<std::string_view, 4> kReachNames{"subtree", "own", "tensor", "input"};

template <class Enum>
Enum enumNamed(const Json& name, std::span<const std::string_view> names)
{
    const auto found = std::ranges::find(names, name.get<std::string>());
    if (found == names.end())
        refuseJsonValue(name, "one of " + listing(std::vector<std::string>(names.begin(), names.end()), names.size()));
    return static_cast<Enum>(found - names.begin());
}

} // namespace

std::string_view severityName(Severity severity)
{
    return kSeverityNames.at(static_cast<std::size_t>(severity));
}

HALFWISE_JSON_AS(Severity, severityName(value), enumNamed<Severity>(json, kSeverityNames))

namespace fields {
HALFWISE_JSON(Finding, ("kind", kind), ("severity", severity), ("module", module), ("op", op), ("count", count),
              ("source", source), ("message", message), ("also_in", alsoIn), ("device", device, NullIfEmpty),
              ("fix", fix.rules), ("no_autocast", fix.noAutocast, OmittedIfEmpty), ("code", code, NullIfEmpty),
              ("replacement", replacement, NullIfEmpty), ("inputs", inputs, OmittedIfEmpty),
              ("rank", rank, OmittedIfEmpty), ("forward_source", forwardSource, OmittedIfEmpty),
              ("limit_step", limitStep, OmittedIfEmpty))
} // namespace fields

void to_json(OrderedJson& json, const Finding& value)
{
    fields::to_json(json, value);
    if (value.moment)
        json.update(
            {{"step", value.moment->step}, {"phase", kPhaseNames.at(static_cast<std::size_t>(value.moment->phase))}});
}

void from_json(const Json& json, Finding& value)
{
    fields::from_json(json, value);
    if (json.contains("step"))
        value.moment = {json["step"], enumNamed<Phase>(json.at("phase"), kPhaseNames)};
    for (const Json& edit : json.value("edits", Json::array()))
        value.edits.insert(
            {enumNamed<Edit::Reach>(edit.at(0), kReachNames),
             edit.at(1).is_null() ? std::nullopt : std::optional(Precision::parse(edit.at(1).get<std::string>())),
             edit.at(2)});
}

OrderedJson toEngineJson(const Finding& finding)
{
    OrderedJson json(finding);
    for (const Edit& edit : finding.edits)
        json["edits"].push_back({kReachNames.at(static_cast<std::size_t>(edit.reach)),
                                 edit.precision ? OrderedJson(edit.precision->name()) : OrderedJson(), edit.name});
    return json;
}

std::vector<std::string> Finding::modules() const
{
    std::vector<std::string> all{module};
    all.insert(all.end(), alsoIn.begin(), alsoIn.end());
    return all;
}

void Finding::addModule(const std::string& path)
{
    if (path != module && std::find(alsoIn.begin(), alsoIn.end(), path) == alsoIn.end())
        alsoIn.push_back(path);
}

std::string Finding::gist() const
{
    return fmt::format(fmt::runtime(infoOf(kind).gist), fmt::arg("module", moduleLabel(module)),
                       fmt::arg("inputs", listing(inputs, 3)));
}

std::string Finding::alsoInSentence() const
{
    if (alsoIn.empty())
        return {};
    const std::string others =
        moduleLabel(alsoIn[0]) + (alsoIn.size() > 1 ? fmt::format(" and {} more", alsoIn.size() - 1) : "");
    return kind == FindingKind::FormatLoss ? fmt::format(" The loss stands out in {} too.", others)
                                           : fmt::format(" The same line does so in {} too.", others);
}

const Finding* firstErrorIn(const std::vector<Finding>& findings)
{
    const auto found = std::ranges::find(findings, Severity::Error, &Finding::severity);
    return found == findings.end() ? nullptr : &*found;
}

const Finding* firstWithRole(const std::vector<Finding>& findings, FindingKindInfo::Role role)
{
    const auto found = std::ranges::find(findings, role, [](const Finding& each) { return infoOf(each.kind).role; });
    return found == findings.end() ? nullptr : &*found;
}

} // namespace halfwise
