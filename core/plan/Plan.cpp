#include "core/plan/Plan.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/PlanKeys.h"

#include <fmt/format.h>

#include <cstring>
#include <unordered_set>

namespace halfwise {
namespace {

constexpr std::size_t kMaxPlanBytes = 100'000'000;
constexpr std::size_t kMaxRules = 250'000;

/// The value itself, where `Json::value` would copy it. Null if it is absent.
const Json& memberOf(const Json& object, const char* key)
{
    static const Json absent;
    const auto found = object.find(key);
    return found == object.end() ? absent : *found;
}

/// A list or an object is no word that a plan knows, and may be of any size.
std::string wordIn(const Json& value)
{
    return value.is_string() ? value.get<std::string>() : value.is_structured() ? value.type_name() : value.dump();
}

/// Windows PowerShell redirects output as UTF-16. JSON's escapes spell its code units without any decoding.
std::string withoutUtf16(std::string_view text)
{
    const bool littleEndian = text.starts_with("\xFF\xFE");
    if (!littleEndian && !text.starts_with("\xFE\xFF"))
        return std::string(text);
    std::string narrow;
    for (std::size_t i = 2; i + 1 < text.size(); i += 2) {
        const unsigned low = static_cast<unsigned char>(text[littleEndian ? i : i + 1]);
        const unsigned unit = low + 256U * static_cast<unsigned char>(text[littleEndian ? i + 1 : i]);
        narrow += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : fmt::format("\\u{:04x}", unit);
    }
    return narrow;
}

Json parsePlanText(std::string_view text, std::string_view subject)
{
    const std::string narrow = withoutUtf16(text);
    if (narrow.find('\0') != std::string::npos) // the parser would take that for the end
        throw badInput("{} is not valid JSON: it holds zero bytes. Save it as UTF-8.", subject);
    return parseJson(narrow, subject, true);
}

DType dtypeAt(const Json& value, std::string_view place)
{
    try {
        return parsePlanDType(wordIn(value));
    } catch (const Error& error) {
        throw badInput("{}: {}", place, error.what());
    }
}

void readTrainingSettings(const Json& json, std::string_view subject, Plan& plan)
{
    const Json& master = memberOf(json, "master_weights");
    if (!master.is_null() && !master.is_boolean())
        throw badInput(R"({}: "master_weights" is true or false.)", subject);
    plan.masterWeights = master == true;
    try {
        if (const Json& scale = memberOf(json, "loss_scale"); !scale.is_null())
            plan.lossScale = LossScale::parse(wordIn(scale));
    } catch (const Error& error) {
        throw badInput("{}, loss_scale: {}", subject, error.what());
    }
}

/// The saved dtypes hold while the rules begin with those that they were saved with, and the repairs while no rule
/// follows.
void readResolved(const Json& json, std::string_view subject, Plan& plan)
{
    const Json& resolved = memberOf(json, "resolved");
    if (!memberOf(resolved, "tensors").is_object())
        return;
    const Json& saved = memberOf(resolved, "rules");
    const Json rules = rulesToJson(plan.rules);
    if (!saved.is_array() || saved.size() > rules.size() || (saved.empty() && !rules.empty()) ||
        !std::equal(saved.begin(), saved.end(), rules.begin()))
        return;
    for (const auto& [name, dtype] : resolved["tensors"].items())
        plan.saved.tensors.emplace(name, dtypeAt(dtype, fmt::format("{}, tensor '{}'", subject, name)));
    const std::vector<std::string> asStored = textsIn(memberOf(resolved, "as_stored"));
    plan.saved.asStored.insert(asStored.begin(), asStored.end());
    plan.saved.ruleCount = saved.size();
    plan.saved.autocast = plan.autocast;
    try {
        if (json.contains("repairs") && saved.size() == rules.size() &&
            memberOf(resolved, "autocast") == memberOf(json, "autocast"))
            plan.saved.repairs = repairsFromJson(json["repairs"]);
    } catch (const Json::exception& error) {
        throw badInput(R"({} has a damaged list of "repairs" ({}). Remove it.)", subject, jsonProblem(error));
    }
}

} // namespace

Rule Rule::parse(std::string_view text)
{
    const std::size_t sign = text.rfind('=');
    if (sign == std::string_view::npos)
        throw badInput("'{}' is not a rule. Write MATCH=DTYPE, as in 'encoder.*=bf16'.", text);
    return {std::string(trimmed(text.substr(0, sign))), Precision::parse(text.substr(sign + 1))};
}

std::string literalMatch(std::string_view name)
{
    std::string glob;
    for (const char c : name)
        glob += std::string_view("*?[:").find(c) == std::string_view::npos ? std::string{c} : std::string{'[', c, ']'};
    return glob;
}

std::optional<DType> parseAutocast(std::string_view text)
{
    if (lowerCase(trimmed(text)) == "none")
        return std::nullopt;
    const DType dtype = parsePlanDType(text);
    if (!isHalf(dtype))
        throw badInput("Autocast runs in fp16 or bf16, and not in {}.", dtypeName(dtype));
    return dtype;
}

OrderedJson rulesToJson(const std::vector<Rule>& rules)
{
    OrderedJson json = OrderedJson::array();
    for (const Rule& rule : rules)
        json.push_back({{"match", rule.match}, {"dtype", rule.precision.name()}});
    return json;
}

std::vector<Rule> rulesFromJson(const Json& json, std::string_view subject)
{
    if (json.size() > kMaxRules)
        throw badInput("{} has {} rules, and Halfwise reads up to {}. Match several names with one rule.", subject,
                       formatCount(json.size()), formatCount(kMaxRules));
    std::vector<Rule> rules;
    for (const Json& rule : json) {
        const std::string place = fmt::format("{}, rule {}", subject, rules.size() + 1);
        if (!rule.is_object() || !rule.contains("match") || !rule["match"].is_string() || !rule.contains("dtype"))
            throw badInput(R"({}: a rule needs "match" and "dtype", both as strings.)", place);
        rules.push_back({rule["match"], dtypeAt(rule["dtype"], place)});
    }
    return rules;
}

HALFWISE_JSON(PlanRepair, ("kind", kind), ("module", module), ("op", op), ("source", source))

OrderedJson repairsToJson(const std::vector<PlanRepair>& repairs)
{
    OrderedJson json = OrderedJson::array();
    for (const PlanRepair& repair : repairs)
        json.push_back(
            {{"kind", repair.kind}, {"module", repair.module}, {"op", repair.op}, {"source", repair.source}});
    return json;
}

std::vector<PlanRepair> repairsFromJson(const Json& json)
{
    std::vector<PlanRepair> repairs;
    for (const Json& repair : json.get_ref<const Json::array_t&>())
        repairs.push_back({repair.at("kind"), repair.at("module"), repair.at("op"), repair.at("source")});
    return repairs;
}

std::string Plan::label() const
{
    const auto isWhole = [](const Rule& rule) { return rule.match == "*"; };
    const auto whole = std::find_if(rules.rbegin(), rules.rend(), isWhole);
    std::vector<std::string> parts;
    if (whole != rules.rend())
        parts.emplace_back(whole->precision.name());
    if (rules.end() - whole.base() > 2)
        parts.push_back(formatCount(static_cast<std::uint64_t>(rules.end() - whole.base()), "rule", "rules"));
    for (auto rule = whole.base(); rules.end() - whole.base() <= 2 && rule != rules.end(); ++rule)
        parts.push_back(fmt::format("{}={}", printable(rule->match), rule->precision.name()));
    if (autocast)
        parts.push_back(fmt::format("{} autocast", dtypeName(*autocast)));
    return parts.empty() ? "as stored" : fmt::format("{}", fmt::join(parts, ", "));
}

void Plan::pin(const std::string& match)
{
    if (std::find(pins.begin(), pins.end(), match) == pins.end())
        pins.push_back(match);
}

void Plan::assign(const std::vector<std::string>& matches, Precision precision)
{
    const std::unordered_set<std::string_view> fresh(matches.begin(), matches.end());
    const bool coversAll = fresh.contains("*");
    const auto overridden = [&](const Rule& earlier) {
        return fresh.contains(earlier.match) || (coversAll && !earlier.match.starts_with("input:"));
    };
    // The saved dtypes describe their rules as a whole, so those rules stay until all of them are overridden.
    if (coversAll)
        saved = {};
    const auto editable = rules.begin() + static_cast<std::ptrdiff_t>(saved.ruleCount);
    rules.erase(std::remove_if(editable, rules.end(), overridden), rules.end());
    for (const std::string& match : matches)
        append({{match, precision}});
}

void Plan::setRules(std::vector<Rule> edited)
{
    const auto kept = std::mismatch(rules.begin(), rules.end(), edited.begin(), edited.end()).first - rules.begin();
    if (static_cast<std::size_t>(kept) < saved.ruleCount)
        saved = {};
    rules = std::move(edited);
}

Plan Plan::fromJson(const Json& json, std::string_view subject)
{
    const Json& version = memberOf(json, "halfwise_plan");
    if (version.is_number() && version > kVersion)
        throw badInput("{} is a plan of version {}, and this Halfwise reads up to {}. Update Halfwise.", subject,
                       version.dump(), kVersion);
    if (json.contains("halfwise_plan") || json.contains("rules"))
        checkPlanKeys(json, subject);
    if (!version.is_number() || !memberOf(json, "rules").is_array())
        throw badInput(R"({} is not a plan: it needs the number "halfwise_plan" and the list "rules", as in )"
                       R"({{"halfwise_plan": 1, "rules": [{{"match": "*", "dtype": "fp16"}}]}}.)",
                       subject);

    Plan plan;
    plan.rules = rulesFromJson(json["rules"], subject);
    plan.methods = textsIn(memberOf(json, "method"));
    readTrainingSettings(json, subject, plan);
    const Json& pins = memberOf(json, "pins");
    plan.pins = textsIn(pins);
    if (json.contains("pins") && (!pins.is_array() || plan.pins.size() != pins.size()))
        throw badInput(R"({}: "pins" is a list of matches, as in ["lm_head", "type:LayerNorm"].)", subject);
    try {
        if (const Json& autocast = memberOf(json, "autocast"); !autocast.is_null())
            plan.autocast = parseAutocast(wordIn(autocast));
    } catch (const Error& error) {
        throw badInput("{}, autocast: {}", subject, error.what());
    }
    readResolved(json, subject, plan);
    return plan;
}

Json readPlanFile(const std::filesystem::path& path)
{
    const MappedFile file(path);
    if (file.bytes().empty())
        throw badInput("The plan {} is empty.", path.string());
    if (file.bytes().size() > kMaxPlanBytes)
        throw badInput("{} takes {}, and a plan at most {}. Check that it is the plan, and not the checkpoint.",
                       path.string(), formatBytes(file.bytes().size()), formatBytes(kMaxPlanBytes));
    return parsePlanText(asText(file.bytes()), path.string());
}

Plan Plan::load(const std::filesystem::path& path)
{
    return fromJson(readPlanFile(path), path.string());
}

Plan Plan::parse(std::string_view text, std::string_view subject)
{
    return fromJson(parsePlanText(text, subject), subject);
}

OrderedJson Plan::toJson() const
{
    OrderedJson json{{"halfwise_plan", kVersion}, {"rules", rulesToJson(rules)}};
    if (autocast)
        json["autocast"] = dtypeName(*autocast);
    if (masterWeights)
        json["master_weights"] = true;
    if (lossScale.kind != LossScale::Kind::None)
        json["loss_scale"] =
            lossScale.kind == LossScale::Kind::Static ? OrderedJson(lossScale.value) : OrderedJson(lossScale.text());
    if (!pins.empty())
        json["pins"] = pins;
    if (!methods.empty())
        json["method"] = methods.size() == 1 ? OrderedJson(methods[0]) : OrderedJson(methods);
    const auto repairs = savedRepairs();
    if (!saved.tensors.empty() || repairs) {
        if (repairs)
            json["repairs"] = repairsToJson(*repairs);
        // Appending skips the ordered object's linear search for duplicates, of which a map has none.
        OrderedJson::object_t tensors;
        for (const auto& [name, dtype] : saved.tensors)
            tensors.emplace_back(name, dtypeName(dtype));
        const std::vector described(rules.begin(), rules.begin() + static_cast<std::ptrdiff_t>(saved.ruleCount));
        json["resolved"] = {{"rules", rulesToJson(described)}, {"tensors", std::move(tensors)}};
        if (!saved.asStored.empty())
            json["resolved"]["as_stored"] = saved.asStored;
        if (autocast)
            json["resolved"]["autocast"] = json["autocast"];
    }
    return json;
}

void Plan::save(const std::filesystem::path& path) const
{
    saveText(path, dumpJson(toJson(), 2) + '\n');
}

} // namespace halfwise
