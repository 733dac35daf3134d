#include "core/checkpoint/lowbit/CompressedConfig.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/names/NameWords.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::string_view kPatternMark = "re:";

/// Returns a member of an object, or `otherwise` if that is missing or null.
template <class Value>
Value settingOr(const Json& object, const char* key, Value otherwise)
{
    const auto found = object.find(key);
    return found == object.end() || found->is_null() ? otherwise : found->template get<Value>();
}

const Json* quantisationIn(const Json& config)
{
    for (const char* key : {"quantization_config", "compression_config"}) {
        if (const auto found = config.find(key); found != config.end() && found->contains("config_groups"))
            return &*found;
    }
    const auto text = config.find("text_config");
    return text == config.end() ? nullptr : quantisationIn(*text);
}

bool isKnownCompression(const std::string& name)
{
    constexpr std::array<std::string_view, 9> kKnown{"pack-quantized",       "int-quantized",        "float-quantized",
                                                     "naive-quantized",      "nvfp4-pack-quantized", "mxfp8-quantized",
                                                     "mxfp4-pack-quantized", "mixed-precision",      "dense"};
    return std::ranges::count(kKnown, name) > 0;
}

std::optional<WeightScheme> weightSchemeOf(const Json& weights, const std::string& compression)
{
    using enum LowBitFormat::Scaling;
    const std::string type = lowerCase(settingOr<std::string>(weights, "type", "int"));
    const auto bits = settingOr<std::int32_t>(weights, "num_bits", 8);
    const auto group = settingOr<std::int32_t>(weights, "group_size", 0);
    const std::string strategy = lowerCase(settingOr<std::string>(weights, "strategy",
                                                                  group > 0   ? "group"
                                                                  : group < 0 ? "channel"
                                                                              : "tensor"));
    const bool isFloat = type == "float";
    if (!isKnownCompression(compression) || (isFloat ? bits != 4 && bits != 8 : type != "int" || bits < 1 || bits > 8))
        return std::nullopt;

    WeightScheme scheme{{static_cast<std::uint8_t>(bits)}};
    LowBitFormat& format = scheme.format;
    if (isFloat)
        format.element = bits == 8 ? LowBitFormat::Element::E4M3 : LowBitFormat::Element::E2M1;
    format.isAsymmetric = !settingOr(weights, "symmetric", true);
    if (strategy == "tensor" || strategy == "channel") {
        format.scaling = strategy == "tensor" ? Tensor : Channel;
    } else if (strategy == "block") {
        const Json sides = settingOr(weights, "block_structure", Json());
        if (!sides.is_array() || sides.size() != 2)
            return std::nullopt;
        format.scaling = Block;
        scheme.blockRows = integerFromJson(sides[0], {1, INT32_MAX});
        format.group = static_cast<std::uint32_t>(integerFromJson(sides[1], {1, INT32_MAX}));
    } else if ((strategy == "group" || strategy == "tensor_group") && group > 0) {
        const bool isMx = compression.starts_with("mx") || (bits == 4 && group == 32) ||
                          settingOr<std::string>(weights, "scale_dtype", "").ends_with("uint8");
        format.scaling = strategy == "tensor_group" ? Nv : isFloat && isMx ? Mx : Group;
        format.group = static_cast<std::uint32_t>(group);
    } else {
        return std::nullopt;
    }
    if (format.scaling == Nv && format.element != LowBitFormat::Element::E2M1)
        return std::nullopt;
    return scheme;
}

} // namespace

/// One of Python's regular expressions, matched from the start of a name as `re.match` does.
class CompressedConfig::Pattern
{
public:
    explicit Pattern(std::string_view text) : m_text(text)
    {
        int failure = 0;
        PCRE2_SIZE position = 0;
        m_code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(m_text.c_str()), m_text.size(),
                                   PCRE2_ANCHORED | PCRE2_AUTO_CALLOUT, &failure, &position, nullptr));
        if (!m_code)
            throw badInput("'{}' is no regular expression.", text.substr(0, 100));
    }

    /// Throws once `stepsLeft` is used up, since a pattern can take exponential time.
    bool matches(const std::string& name, std::uint64_t& stepsLeft) const
    {
        constexpr std::uint64_t kStepsToStart = 20;
        constexpr std::uint32_t kMostKibibytes = 10'000;
        const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
            pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
        const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
            pcre2_match_context_create(nullptr), pcre2_match_context_free);
        if (!match || !context)
            throw std::bad_alloc();
        const auto countStep = [](pcre2_callout_block* /*block*/, void* left) {
            auto& steps = *static_cast<std::uint64_t*>(left);
            return steps == 0 || --steps == 0 ? PCRE2_ERROR_CALLOUT : 0;
        };
        pcre2_set_callout(context.get(), countStep, &stepsLeft);
        pcre2_set_heap_limit(context.get(), kMostKibibytes);
        stepsLeft -= std::min(stepsLeft, kStepsToStart);
        const int result = stepsLeft == 0 ? PCRE2_ERROR_CALLOUT
                                          : pcre2_match(m_code.get(), reinterpret_cast<PCRE2_SPTR>(name.c_str()),
                                                        name.size(), 0, 0, match.get(), context.get());
        if (result < 0 && result != PCRE2_ERROR_NOMATCH)
            throw badInput("Its patterns, such as '{}', take too long to match.", m_text.substr(0, 100));
        return result >= 0;
    }

private:
    std::string m_text;
    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> m_code{nullptr, pcre2_code_free};
};

std::string WeightScheme::name() const
{
    using enum LowBitFormat::Scaling;
    if (const std::string known = format.name();
        LowBitFormat::named(known) == format && (format.scaling != Block || blockRows == format.group))
        return known;
    const std::string sharing = format.scaling == Tensor    ? "tensor"
                                : format.scaling == Channel ? "channel"
                                : format.scaling == Block   ? fmt::format("block{}x{}", blockRows, format.group)
                                                            : fmt::format("g{}", format.group);
    return fmt::format("{}{}{}_{}{}",
                       format.scaling == Mx   ? "mx"
                       : format.scaling == Nv ? "nv"
                                              : "",
                       format.element == LowBitFormat::Element::Integer ? "int" : "fp", format.bits, sharing,
                       format.isAsymmetric ? "_asym" : "");
}

std::optional<CompressedConfig> CompressedConfig::of(const Json& modelConfig)
{
    constexpr std::size_t kMostPatterns = 10'000;
    constexpr std::size_t kMostSchemes = 256;
    const Json* quantisation = quantisationIn(modelConfig);
    // Other libraries borrow "config_groups" for layouts of their own.
    const std::string method = quantisation ? settingOr<std::string>(*quantisation, "quant_method", "sparseml") : "";
    if (method != "compressed-tensors" && method != "compressed_tensors" && method != "sparseml")
        return std::nullopt;

    CompressedConfig config;
    const auto add = [&](const Json& targets, const Scheme& scheme, auto& names, Patterns& patterns) {
        for (const std::string& target : textsIn(targets)) {
            addTarget(target, scheme, names, patterns);
            if (patterns.size() > kMostPatterns)
                throw badInput("It has over {} patterns.", formatCount(kMostPatterns));
        }
    };
    const std::string compression = settingOr<std::string>(*quantisation, "format", "dense");
    // A target of several groups belongs to the last, and the library numbers the groups in their order.
    std::vector<std::pair<std::string, const Json*>> groups;
    for (const auto& item : quantisation->at("config_groups").items())
        groups.emplace_back(item.key(), &item.value());
    std::ranges::sort(groups, [](const auto& a, const auto& b) { return naturalLess(a.first, b.first); });
    for (const auto& [name, group] : groups) {
        const Json weights = settingOr(*group, "weights", Json());
        const Scheme scheme =
            weights.is_object() ? weightSchemeOf(weights, settingOr(*group, "format", compression)) : std::nullopt;
        add(settingOr(*group, "targets", Json()), scheme, config.m_targets, config.m_targetPatterns);
        if (scheme && std::ranges::count(config.m_schemes, *scheme) == 0)
            config.m_schemes.push_back(*scheme);
        if (config.m_schemes.size() > kMostSchemes)
            throw badInput("It has over {} ways to quantise a weight.", kMostSchemes);
        config.m_hasUnknownScheme = config.m_hasUnknownScheme || (weights.is_object() && !scheme);
    }
    add(settingOr(*quantisation, "ignore", Json()), std::nullopt, config.m_ignored, config.m_ignoredPatterns);
    return config;
}

void CompressedConfig::addTarget(const std::string& target, const Scheme& scheme, std::map<std::string, Scheme>& names,
                                 Patterns& patterns)
{
    if (target.starts_with(kPatternMark))
        patterns[target] = {std::make_shared<const Pattern>(target.substr(kPatternMark.size())), scheme};
    else
        names[target] = scheme;
}

/// As in the library, a name goes before a pattern, and patterns go in alphabetical order.
const CompressedConfig::Scheme*
CompressedConfig::find(const std::string& layer, const std::map<std::string, Scheme>& names, const Patterns& patterns)
{
    if (const auto named = names.find(layer); named != names.end())
        return &named->second;
    for (const auto& [text, target] : patterns) {
        if (target.first->matches(layer, m_stepsLeft))
            return &target.second;
    }
    return nullptr;
}

CompressedConfig::Candidates CompressedConfig::schemesFor(const std::string& layer)
{
    if (find(layer, m_ignored, m_ignoredPatterns))
        return {};
    if (const Scheme* scheme = find(layer, m_targets, m_targetPatterns))
        return {*scheme};
    // A file does not tell a layer's class, and a loader may rename a layer, so its tensors have to decide.
    const auto likeliest = m_targets.find(mentions(lastPart(layer), {"embed", "wte", "wpe"}) ? "Embedding" : "Linear");
    return {likeliest == m_targets.end() ? Scheme() : likeliest->second,
            m_hasUnknownScheme ? std::vector<WeightScheme>() : m_schemes};
}

} // namespace halfwise
