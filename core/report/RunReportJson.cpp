// A run's report as JSON: in messages, in records and on standard output.

#include "core/report/RunReport.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr std::array<std::string_view, 3> kSeverityNames{"error", "warning", "note"};
constexpr std::array<std::string_view, 3> kPhaseNames{"forward", "backward", "optimizer"};

template <class Enum>
Enum named(const std::array<std::string_view, 3>& names, const Json& name)
{
    return static_cast<Enum>(std::find(names.begin(), names.end() - 1, name.get<std::string>()) - names.begin());
}

OrderedJson moduleToJson(const ModuleReport& module)
{
    OrderedJson json{{"path", module.path},
                     {"type", module.type},
                     {"dtype", dtypeName(module.dtype)},
                     {"order", module.order ? OrderedJson(*module.order) : OrderedJson()},
                     {"abs_max", module.absMax},
                     {"abs_min", module.absMin},
                     {"rms", module.rms},
                     {"reference_abs_max", module.referenceAbsMax},
                     {"inf", module.infinities},
                     {"nan", module.nans},
                     {"overflow", module.overflow},
                     {"underflow", module.underflow},
                     {"error", module.error},
                     {"own_error", module.ownError},
                     {"inherited_error", module.inheritedError},
                     {"peak", module.peak},
                     {"headroom", module.headroom},
                     {"values", module.values}};
    const auto isOther = [&](const DTypeRange& range) { return range.dtype != module.dtype; };
    for (const DTypeRange& range :
         std::ranges::any_of(module.ranges, isOther) ? module.ranges : std::vector<DTypeRange>())
        json["ranges"].push_back({{"dtype", dtypeName(range.dtype)},
                                  {"abs_min", range.absMin},
                                  {"abs_max", range.absMax},
                                  {"rms", range.rms}});
    if (!module.exponents.counts.empty())
        json["exponents"] = {{"first", module.exponents.first}, {"counts", module.exponents.counts}};
    return json;
}

ExponentHistogram exponentsFromJson(const Json& json)
{
    if (json.is_null())
        return {};
    ExponentHistogram exponents{json.at("counts"), json.at("first")};
    if (std::abs(static_cast<double>(exponents.first)) > kExponentBins || exponents.counts.size() > kExponentBins)
        throw badInput("A histogram of exponents lies beyond the range of fp32.");
    return exponents;
}

std::vector<DTypeRange> rangesFromJson(const Json& json, const ModuleReport& module)
{
    std::vector<DTypeRange> ranges;
    for (const Json& range : json) {
        const auto number = [&](const char* key) { return range.at(key).get<std::optional<double>>().value_or(0); };
        ranges.push_back({parsePlanDType(range.at("dtype").get<std::string>()), number("abs_min"), number("abs_max"),
                          number("rms")});
    }
    if (!ranges.empty() || !module.absMin || !module.absMax)
        return ranges;
    // A record may list no ranges although the module has results that its own dtype cannot hold.
    const DType dtype = *module.absMax > limitsOf(module.dtype).largest ? DType::Fp32 : module.dtype;
    return {{dtype, *module.absMin, *module.absMax, module.rms.value_or(0)}};
}

OrderedJson outputsToJson(const std::vector<OutputReport>& outputs)
{
    OrderedJson json = OrderedJson::array();
    for (const OutputReport& output : outputs)
        json.push_back(
            {{"name", output.name}, {"error", output.error}, {"changed", output.changed}, {"is_loss", output.isLoss}});
    return json;
}

std::vector<OutputReport> outputsIn(const Json& report)
{
    std::vector<OutputReport> outputs;
    for (const Json& output : report.value("outputs", Json::array()))
        outputs.push_back({output.at("name"), output.at("is_loss"), output.at("error").get<std::optional<double>>(),
                           output.at("changed").get<std::optional<double>>()});
    return outputs;
}

ModuleReport moduleFromJson(const Json& json)
{
    ModuleReport module{json.at("path"),
                        json.at("type"),
                        parsePlanDType(json.at("dtype").get<std::string>()),
                        json.at("order").is_null() ? std::nullopt : std::optional(json["order"].get<std::size_t>()),
                        json.at("abs_max").get<std::optional<double>>(),
                        json.at("abs_min").get<std::optional<double>>(),
                        json.at("rms").get<std::optional<double>>(),
                        json.at("reference_abs_max").get<std::optional<double>>(),
                        json.at("inf"),
                        json.at("nan"),
                        json.at("overflow"),
                        json.at("underflow"),
                        json.at("error").get<std::optional<double>>(),
                        json.value("own_error", Json()).get<std::optional<double>>(),
                        json.value("inherited_error", Json()).get<std::optional<double>>(),
                        json.value("peak", json.at("abs_max")).get<std::optional<double>>(),
                        json.value("headroom", Json()).get<std::optional<double>>(),
                        json.value("values", std::uint64_t{0}),
                        exponentsFromJson(json.value("exponents", Json()))};
    module.ranges = rangesFromJson(json.value("ranges", Json::array()), module);
    return module;
}

} // namespace

std::string_view severityName(Severity severity)
{
    return kSeverityNames.at(static_cast<std::size_t>(severity));
}

HALFWISE_JSON(OperationReport, ("module", module), ("op", op), ("source", source), ("code", code), ("dtype", dtype),
              ("values", values), ("abs_max", absMax), ("reference_abs_max", referenceAbsMax), ("inf", infinities),
              ("nan", nans), ("overflow", overflow), ("underflow", underflow))

OrderedJson Finding::toJson() const
{
    OrderedJson json{{"kind", infoOf(kind).key},
                     {"severity", severityName(severity)},
                     {"module", module},
                     {"op", op},
                     {"count", count},
                     {"source", source},
                     {"message", message},
                     {"also_in", alsoIn},
                     {"device", device.empty() ? OrderedJson() : OrderedJson(device)},
                     {"fix", rulesToJson(fix)},
                     {"code", code.empty() ? OrderedJson() : OrderedJson(code)},
                     {"replacement", replacement.empty() ? OrderedJson() : OrderedJson(replacement)}};
    if (!inputs.empty())
        json["inputs"] = inputs;
    if (moment)
        json.update({{"step", moment->step}, {"phase", kPhaseNames.at(static_cast<std::size_t>(moment->phase))}});
    return json;
}

Finding Finding::fromJson(const Json& json)
{
    Finding finding{findingKindNamed(json.at("kind").get<std::string>()),
                    named<Severity>(kSeverityNames, json.at("severity")),
                    json.at("module"),
                    json.at("op"),
                    json.at("count"),
                    json.at("source"),
                    json.at("message"),
                    json.at("also_in"),
                    json.at("device").is_null() ? "" : json["device"],
                    rulesFromJson(json.at("fix"), "A fix")};
    for (const auto& [key, text] : {std::pair{"code", &finding.code}, {"replacement", &finding.replacement}})
        *text = json.value(key, Json()).is_string() ? json[key] : "";
    finding.inputs = json.value("inputs", finding.inputs);
    if (json.contains("step"))
        finding.moment = {json["step"], named<Phase>(kPhaseNames, json.at("phase"))};
    return finding;
}

OrderedJson RunReport::toJson(bool withEdits) const
{
    OrderedJson json{{"device", device},
                     {"exact", exact},
                     {"reference", reference ? dtypeName(*reference) : "none"},
                     {"finite", finite()},
                     {"loss", loss()},
                     {"reference_loss", referenceLoss()},
                     {"error", error()},
                     {"outputs", outputsToJson(outputs)},
                     {"autocast", autocast ? OrderedJson(dtypeName(*autocast)) : OrderedJson()},
                     {"verified", verification.equal ? OrderedJson(*verification.equal) : OrderedJson()},
                     {"retraced", verification.retraced},
                     {"verification", verification.sentence()},
                     {"pass_seconds", passSeconds},
                     {"notes", notes},
                     {"findings", OrderedJson::array()},
                     {"fix", nullptr},
                     {"repairs", repairsToJson(repairs)},
                     {"forecast", forecast ? OrderedJson::array() : OrderedJson()},
                     {"batches", OrderedJson::array()},
                     {"modules", OrderedJson::array()}};
    for (const Finding& finding : findings) {
        json["findings"].push_back(finding.toJson());
        for (const Edit& edit : withEdits ? finding.edits : Edits())
            json["findings"].back()["edits"].push_back({edit.reach, edit.precision.name(), edit.name});
    }
    if (fix)
        json["fix"] = {{"rules", rulesToJson(fix->rules)},
                       {"safe", fix->safe},
                       {"error", fix->error},
                       {"bytes", fix->bytes},
                       {"verified", fix->verified},
                       {"outputs", outputsToJson(fix->outputs)}};
    for (const Prediction& prediction : forecast.value_or(std::vector<Prediction>())) {
        json["forecast"].push_back(prediction.finding.toJson());
        json["forecast"].back()["dtype"] = dtypeName(prediction.dtype);
    }
    for (const BatchReport& batch : batches)
        json["batches"].push_back({{"finite", batch.finite},
                                   {"loss", batch.loss},
                                   {"reference_loss", batch.referenceLoss},
                                   {"error", batch.error}});
    for (const ModuleReport& module : modules)
        json["modules"].push_back(moduleToJson(module));
    for (const OperationReport& operation : operations)
        json["operations"].push_back(operation);
    return json;
}

RunReport RunReport::fromJson(const Json& json)
{
    RunReport report;
    report.device = json.at("device");
    report.exact = json.at("exact");
    report.reference = dtypeFromName(json.at("reference").get<std::string>());
    json.at("pass_seconds").get_to(report.passSeconds);
    json.at("notes").get_to(report.notes);
    for (const Json& finding : json.at("findings")) {
        report.findings.push_back(Finding::fromJson(finding));
        for (const Json& edit : finding.value("edits", Json::array()))
            report.findings.back().edits.insert(
                {edit.at(0), Precision::parse(edit.at(1).get<std::string>()), edit.at(2)});
    }
    if (!json.at("autocast").is_null())
        report.autocast = parseAutocast(json["autocast"].get<std::string>());
    report.verification.retraced = json.at("retraced");
    if (!json.at("verified").is_null())
        report.verification.equal = json["verified"].get<bool>();
    report.outputs = outputsIn(json);
    report.repairs = repairsFromJson(json.at("repairs"));
    if (const Json& fix = json.at("fix"); !fix.is_null())
        report.fix = {rulesFromJson(fix.at("rules"), "A fix"),
                      fix.at("error").get<std::optional<double>>(),
                      fix.at("safe"),
                      fix.at("bytes"),
                      fix.at("verified"),
                      outputsIn(fix)};
    if (!json.at("forecast").is_null())
        report.forecast.emplace();
    for (const Json& prediction : json["forecast"])
        report.forecast->push_back(
            {parsePlanDType(prediction.at("dtype").get<std::string>()), Finding::fromJson(prediction)});
    for (const Json& batch : json.at("batches"))
        report.batches.push_back({batch.at("finite"), batch.at("loss").get<std::optional<double>>(),
                                  batch.at("reference_loss").get<std::optional<double>>(),
                                  batch.at("error").get<std::optional<double>>()});
    for (const Json& module : json.at("modules"))
        report.modules.push_back(moduleFromJson(module));
    for (const Json& operation : json.value("operations", Json::array()))
        report.operations.push_back(operation.get<OperationReport>());
    return report;
}

} // namespace halfwise
