#include "core/plan/Plan.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/PlanKeys.h"

#include <fmt/format.h>

#include <iconv.h>
#include <unordered_set>

namespace halfwise {

HALFWISE_JSON(SavedLayer, ("module", module), ("weight", weight, OmittedIfEmpty), ("format", format, OmittedIfEmpty))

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

/// Decodes UTF-16 that starts with a byte order mark.
std::string utf8FromUtf16(std::string text, std::string_view subject)
{
    std::string decoded(text.size() / 2 * 3, '\0');
    char* in = text.data();
    char* out = decoded.data();
    std::size_t inLeft = text.size() / 2 * 2;
    std::size_t outLeft = decoded.size();
    const iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(decoder) == -1)
        throw systemFailure("{} is UTF-16, which this system's C library cannot decode. Save it as UTF-8.", subject);
    iconv(decoder, &in, &inLeft, &out, &outLeft);
    iconv_close(decoder);
    if (inLeft > 0)
        throw badInput("{} is not valid JSON: its UTF-16 is damaged. Save it as UTF-8.", subject);
    decoded.resize(decoded.size() - outLeft);
    return decoded;
}

Json parsePlanText(std::string_view text, std::string_view subject)
{
    const bool isUtf16 = text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"); // as PowerShell redirects output
    const std::string utf8 = isUtf16 ? utf8FromUtf16(std::string(text), subject) : std::string(text);
    if (utf8.find('\0') != std::string::npos) // the parser would take that for the end
        throw badInput("{} is not valid JSON: it holds zero bytes. Save it as UTF-8.", subject);
    return parseJson(utf8, subject, true);
}

/// Reads a word with `parse`, and names its place in any error.
template <class Parse>
auto wordAt(const Json& value, std::string_view place, Parse parse)
{
    try {
        return parse(wordIn(value));
    } catch (const Error& error) {
        throw badInput("{}: {}", place, error.what());
    }
}

/// Reads the rules of a file that a user may have edited, with messages that say which rule is wrong.
std::vector<Rule> readRules(const Json& json, std::string_view subject)
{
    if (json.size() > kMaxRules)
        throw badInput("{} has {} rules, and Halfwise reads up to {}. Match several names with one rule.", subject,
                       formatCount(json.size()), formatCount(kMaxRules));
    std::vector<Rule> rules;
    for (const Json& rule : json) {
        const std::string place = fmt::format("{}, rule {}", subject, rules.size() + 1);
        if (!rule.is_object() || !rule.contains("match") || !rule["match"].is_string() || !rule.contains("dtype"))
            throw badInput(R"({}: a rule needs "match" and "dtype", both as strings.)", place);
        rules.push_back({rule["match"], wordAt(rule["dtype"], place, Precision::parse)});
    }
    return rules;
}

std::vector<std::string> readMatches(const Json& json, const char* key, std::string_view subject)
{
    const Json& list = memberOf(json, key);
    std::vector<std::string> matches = textsIn(list);
    if (json.contains(key) && (!list.is_array() || matches.size() != list.size()))
        throw badInput(R"({}: "{}" is a list of matches, as in ["lm_head", "type:LayerNorm"].)", subject, key);
    return matches;
}

void readTrainingSettings(const Json& json, std::string_view subject, Plan& plan)
{
    const Json& master = memberOf(json, "master_weights");
    if (!master.is_null() && !master.is_boolean())
        throw badInput(R"({}: "master_weights" is true or false.)", subject);
    plan.masterWeights = master == true;
    if (const Json& scale = memberOf(json, "loss_scale"); !scale.is_null())
        plan.lossScale = wordAt(scale, fmt::format("{}, loss_scale", subject), LossScale::parse);
}

std::map<std::string, std::string> readTexts(const Json& json, const char* key, std::string_view subject)
{
    const Json& object = memberOf(json, key);
    if (object.is_null())
        return {};
    if (!object.is_object() || !std::all_of(object.begin(), object.end(), std::mem_fn(&Json::is_string)))
        throw badInput(R"({}: "{}" is an object whose values are strings.)", subject, key);
    return object;
}

void readRounding(const Json& json, std::string_view subject, Plan& plan)
{
    if (const Json& rounding = memberOf(json, "rounding"); !rounding.is_null())
        plan.rounding = wordAt(rounding, fmt::format("{}, rounding", subject), parseRounding);
    plan.codes = readTexts(json, "codes", subject);
    if (memberOf(json, "calibration").is_null())
        return;
    Calibration& calibration = plan.calibration.emplace(Calibration{readTexts(json, "calibration", subject)});
    if (const auto digest = calibration.options.extract("digest"))
        calibration.digest = digest.mapped();
}

/// The saved dtypes hold while the rules begin with those that they were saved with, and the repairs while no rule
/// follows.
void readResolved(const Json& json, std::string_view subject, Plan& plan)
{
    const Json& resolved = memberOf(json, "resolved");
    if (!memberOf(resolved, "tensors").is_object())
        return;
    const Json& saved = memberOf(resolved, "rules");
    const Json rules = OrderedJson(plan.rules);
    if (!saved.is_array() || saved.size() > rules.size() || (saved.empty() && !rules.empty()) ||
        !std::equal(saved.begin(), saved.end(), rules.begin()))
        return;
    for (const auto& [name, dtype] : resolved["tensors"].items())
        plan.saved.tensors.emplace(name, wordAt(dtype, fmt::format("{}, tensor '{}'", subject, name), parsePlanDType));
    try {
        if (resolved.contains("layers"))
            resolved["layers"].get_to(plan.saved.layers);
    } catch (const Json::exception& error) {
        throw badInput(R"({} has a damaged list of "layers" ({}). Remove its "resolved".)", subject,
                       jsonProblem(error));
    }
    const std::vector<std::string> asStored = textsIn(memberOf(resolved, "as_stored"));
    plan.saved.asStored.insert(asStored.begin(), asStored.end());
    plan.saved.ruleCount = saved.size();
    plan.saved.autocast = plan.autocast;
    plan.saved.noAutocast = plan.noAutocast;
    try {
        if (json.contains("repairs") && saved.size() == rules.size() &&
            memberOf(resolved, "autocast") == memberOf(json, "autocast") &&
            textsIn(memberOf(resolved, "no_autocast")) == plan.noAutocast)
            plan.saved.repairs = json["repairs"].get<std::vector<PlanRepair>>();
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

Rounding parseRounding(std::string_view text)
{
    const std::string name = lowerCase(trimmed(text));
    if (name != "nearest" && name != "gptq")
        throw badInput("'{}' is no way of rounding. Use nearest or gptq.", text);
    return name == "gptq" ? Rounding::Gptq : Rounding::Nearest;
}

std::string Calibration::label() const
{
    for (const char* key : {"data", "inputs"}) {
        if (const auto path = options.find(key); path != options.end())
            return printable((std::filesystem::path(path->second) / "").parent_path().filename().string());
    }
    return "the model's own samples";
}

HALFWISE_JSON(Rule, ("match", match), ("dtype", precision))
HALFWISE_JSON(PlanRepair, ("kind", kind), ("module", module), ("op", op), ("source", source))

std::string Plan::label() const
{
    const auto isWhole = [](const Rule& rule) { return rule.match == "*" && rule.precision.dtype(); };
    const auto whole = std::find_if(rules.rbegin(), rules.rend(), isWhole);
    std::vector<std::string> parts;
    if (whole != rules.rend())
        parts.emplace_back(whole->precision.name());
    if (rules.end() - whole.base() > 2)
        parts.push_back(formatCount(static_cast<std::uint64_t>(rules.end() - whole.base()), "rule", "rules"));
    for (auto rule = whole.base(); rules.end() - whole.base() <= 2 && rule != rules.end(); ++rule)
        parts.push_back((rule->match == "*" ? "" : printable(rule->match) + '=') + rule->precision.name());
    if (needsCalibration())
        parts.emplace_back("GPTQ");
    if (autocast)
        parts.push_back(fmt::format("{} autocast", dtypeName(*autocast)));
    if (autocast && noAutocast.size() > 2)
        parts.back() += fmt::format(" with {} exceptions", formatCount(noAutocast.size()));
    else if (autocast && !noAutocast.empty())
        parts.back() += printable(fmt::format(" except in {}", fmt::join(noAutocast, " and ")));
    return parts.empty() ? "as stored" : fmt::format("{}", fmt::join(parts, ", "));
}

bool Plan::hasFormats() const
{
    return std::ranges::any_of(rules, [](const Rule& rule) { return rule.precision.format().has_value(); });
}

bool Plan::runsLike(const Plan& other) const
{
    if (rules != other.rules || autocast != other.autocast || (autocast && noAutocast != other.noAutocast) ||
        needsCalibration() != other.needsCalibration())
        return false;
    const auto optionsOf = [](const Plan& plan) { return plan.calibration.value_or(Calibration()).options; };
    return !needsCalibration() ||
           (optionsOf(*this) == optionsOf(other) && (codes.empty() || other.codes.empty() || codes == other.codes));
}

Plan Plan::forwardPart() const
{
    Plan part{.rules = rules, .autocast = autocast, .noAutocast = autocast ? noAutocast : std::vector<std::string>()};
    if (needsCalibration())
        std::tie(part.rounding, part.calibration, part.codes) = std::tie(rounding, calibration, codes);
    return part;
}

void Plan::pin(const std::string& match)
{
    if (std::find(pins.begin(), pins.end(), match) == pins.end())
        pins.push_back(match);
}

void Plan::leaveAutocast(const std::vector<std::string>& matches)
{
    std::unordered_set<std::string> known(noAutocast.begin(), noAutocast.end());
    for (const std::string& match : matches) {
        if (known.insert(match).second)
            noAutocast.push_back(match);
    }
}

void Plan::assign(const std::vector<std::string>& matches, Precision precision)
{
    const std::unordered_set<std::string_view> fresh(matches.begin(), matches.end());
    const bool coversAll = fresh.contains("*");
    const auto overridden = [&](const Rule& earlier) {
        return (precision.dtype() || earlier.precision.format()) &&
               (fresh.contains(earlier.match) || (coversAll && !earlier.match.starts_with("input:")));
    };
    // The saved dtypes describe their rules as a whole, so those rules stay until all of them are overridden.
    if (coversAll && precision.dtype())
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
    plan.rules = readRules(json["rules"], subject);
    plan.methods = textsIn(memberOf(json, "method"));
    readTrainingSettings(json, subject, plan);
    plan.pins = readMatches(json, "pins", subject);
    plan.noAutocast = readMatches(json, "no_autocast", subject);
    if (const Json& autocast = memberOf(json, "autocast"); !autocast.is_null())
        plan.autocast = wordAt(autocast, fmt::format("{}, autocast", subject), parseAutocast);
    readRounding(json, subject, plan);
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
    Plan plan = fromJson(readPlanFile(path), path.string());
    plan.codes.clear();
    return plan;
}

Plan Plan::parse(std::string_view text, std::string_view subject)
{
    Plan plan = fromJson(parsePlanText(text, subject), subject);
    plan.codes.clear();
    return plan;
}

OrderedJson Plan::toJson() const
{
    OrderedJson json{{"halfwise_plan", kVersion}, {"rules", rules}};
    if (autocast)
        json["autocast"] = dtypeName(*autocast);
    if (!noAutocast.empty())
        json["no_autocast"] = noAutocast;
    if (rounding == Rounding::Gptq)
        json["rounding"] = "gptq";
    if (rounding == Rounding::Gptq && calibration) {
        json["calibration"] = calibration->options;
        if (!calibration->digest.empty())
            json["calibration"]["digest"] = calibration->digest;
    }
    if (!codes.empty())
        json["codes"] = codes;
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
            json["repairs"] = *repairs;
        // Appending skips the ordered object's linear search for duplicates, of which a map has none.
        OrderedJson::object_t tensors;
        for (const auto& [name, dtype] : saved.tensors)
            tensors.emplace_back(name, dtypeName(dtype));
        const std::vector described(rules.begin(), rules.begin() + static_cast<std::ptrdiff_t>(saved.ruleCount));
        json["resolved"] = {{"rules", described}, {"tensors", std::move(tensors)}};
        if (!saved.asStored.empty())
            json["resolved"]["as_stored"] = saved.asStored;
        if (!saved.layers.empty())
            json["resolved"]["layers"] = saved.layers;
        if (autocast)
            json["resolved"]["autocast"] = json["autocast"];
        if (!noAutocast.empty())
            json["resolved"]["no_autocast"] = noAutocast;
    }
    return json;
}

void Plan::save(const std::filesystem::path& path) const
{
    saveText(path, dumpJson(toJson(), 2) + '\n');
}

} // namespace halfwise
