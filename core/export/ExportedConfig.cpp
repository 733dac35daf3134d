#include "core/export/ExportedConfig.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <fmt/format.h>

#include <regex>
#include <set>

namespace halfwise {
namespace {

/// Returns the text of a JSON object from the value of one of its own keys on, or nothing if it lacks that key.
std::string_view fromValueOf(std::string_view object, std::string_view key)
{
    int depth = 0;
    for (std::size_t at = 0; at < object.size(); ++at) {
        depth += object[at] == '{' || object[at] == '[' ? 1 : object[at] == '}' || object[at] == ']' ? -1 : 0;
        if (object[at] == '}' && depth == 0)
            break;
        if (object[at] != '"')
            continue;
        const std::size_t start = ++at;
        while (at < object.size() && object[at] != '"')
            at += object[at] == '\\' ? 2 : 1;
        const std::size_t colon = object.find_first_not_of(" \t\r\n", at + 1);
        if (depth == 1 && colon < object.size() && object[colon] == ':' && object.substr(start, at - start) == key)
            return object.substr(std::min(object.find_first_not_of(" \t\r\n", colon + 1), object.size()));
    }
    return {};
}

/// Returns what the first group of a pattern matches at the start of a configuration's entry, or an empty text.
std::string matchedIn(std::string_view config, std::string_view key, const std::regex& pattern)
{
    const std::string value(fromValueOf(config, key).substr(0, 1000));
    std::smatch found;
    return std::regex_search(value, found, pattern, std::regex_constants::match_continuous) ? found.str(1) : "";
}

} // namespace

bool isTransformersConfig(std::string_view config)
{
    return fromValueOf(config, "model_type").starts_with('"') && fromValueOf(config, "_diffusers_version").empty();
}

std::string architectureOf(std::string_view config)
{
    static const std::regex first(R"re(\[\s*"(\w+)")re");
    return matchedIn(config, "architectures", first);
}

std::optional<DType> configuredDType(std::string_view config)
{
    static const std::regex text(R"re("(\w+)")re");
    for (const char* key : {"dtype", "torch_dtype"}) {
        for (const DType dtype : {DType::Fp16, DType::Bf16, DType::Fp32, DType::Fp64}) {
            if (matchedIn(config, key, text) == torchName(dtype))
                return dtype;
        }
    }
    return std::nullopt;
}

std::optional<DType> commonDType(const std::vector<ExportedTensor>& tensors)
{
    std::set<DType> dtypes;
    bool changed = false;
    for (const ExportedTensor& tensor : tensors) {
        if (tensor.identity && tensor.stored->isConvertible())
            dtypes.insert(tensor.dtype);
        changed = changed || tensor.dtype != tensor.stored->data.dtype;
    }
    if (!changed || dtypes.empty())
        return std::nullopt;
    return dtypes.size() == 1 ? *dtypes.begin() : dtypes.contains(DType::Fp64) ? DType::Fp64 : DType::Fp32;
}

std::string withPlanCode(std::string_view config)
{
    const std::string entry = fmt::format(R"("AutoConfig": "{}.PlannedConfig")", kPlanCodeModule);
    const auto offsetOf = [&](std::string_view part) { return static_cast<std::size_t>(part.data() - config.data()); };
    const std::string_view map = fromValueOf(config, "auto_map");
    std::string text(config);
    if (map.starts_with("null"))
        return text.replace(offsetOf(map), 4, '{' + entry + '}');
    if (!map.starts_with('{'))
        return text.insert(text.find('{') + 1, fmt::format("\n  \"auto_map\": {{{}}},", entry));
    if (const std::string_view own = fromValueOf(map, "AutoConfig"); !own.empty())
        text.insert(text.rfind('"', offsetOf(own) - 1), "WithoutPlan");
    return text.insert(offsetOf(map) + 1, entry + (trimmed(map.substr(1)).starts_with('}') ? "" : ","));
}

std::string withoutPlanCode(std::string_view config)
{
    std::string text(config);
    if (text.find('"' + kPlanCodeModule + '.') == std::string::npos)
        return text;
    const auto erase = [&](const std::string& entry) {
        text = std::regex_replace(text, std::regex(R"(\s{0,99})" + entry + R"(\s{0,99},)"), "");
        text = std::regex_replace(text, std::regex(R"(,?\s{0,99})" + entry), "");
    };
    erase(R"("Auto\w{1,99}"\s{0,99}:\s{0,99}")" + kPlanCodeModule + R"(\.\w{1,99}")");
    erase(R"("auto_map"\s{0,99}:\s{0,99}\{\s{0,99}\})");
    return std::regex_replace(text, std::regex(R"re(("Auto\w{1,99})WithoutPlan")re"), "$1\"");
}

std::string withDType(std::string_view config, DType dtype)
{
    static const std::regex entry(R"re(("(?:torch_)?dtype"\s{0,99}:\s{0,99})(?:"b?float(?:16|32|64)"|null))re");
    std::string text = std::regex_replace(std::string(config), entry, fmt::format("$01\"{}\"", torchName(dtype)));
    // With no entry, transformers takes the dtype of whichever weight comes first.
    if (!std::regex_search(text, entry) && text.find(R"("model_type")") != std::string::npos)
        text.insert(text.find('{') + 1, fmt::format("\n  \"dtype\": \"{}\",", torchName(dtype)));
    return text;
}

std::string withWeightsName(std::string_view config, const std::string& name)
{
    static const std::regex entry(R"re(("transformers_weights"\s{0,99}:\s{0,99})"[^"]{0,999}")re");
    return std::regex_replace(std::string(config), entry, fmt::format("$01\"{}\"", name));
}

std::string withoutLocalPaths(std::string_view config)
{
    static const std::regex cached(R"re(/models--([^/]+?)--([^/]+)/snapshots/)re");
    constexpr std::size_t kLongestPath = 4096;
    std::string text;
    std::string_view key; // that of a list also holds for its items
    std::size_t copied = 0;
    for (std::size_t start = config.find('"'), end = 0; start < config.size(); start = config.find('"', end + 1)) {
        for (end = start + 1; end < config.size() && config[end] != '"';)
            end += config[end] == '\\' ? 2 : 1;
        if (end >= config.size())
            break;
        const std::string_view value = config.substr(start + 1, end - start - 1);
        if (trimmed(config.substr(end + 1, 100)).starts_with(':')) {
            key = value;
            continue;
        }
        if (!value.starts_with('/') || value.starts_with("//") || value.size() > kLongestPath)
            continue;
        const std::string path(value.substr(0, value.find_last_not_of('/') + 1));
        // A token may begin with a slash too.
        const bool isToken = key == "content" || key.ends_with("token") || key.ends_with("tokens");
        const bool isPath = key.ends_with("path") || key.ends_with("_dir") || key.ends_with("_file") ||
                            (path.rfind('/') > 0 && !isToken);
        if (!isPath || path.empty() || path.ends_with('\\'))
            continue;
        text += config.substr(copied, start - copied);
        if (key.ends_with("_file")) // the loader then takes the file in its own folder
            text += "null";
        else if (std::smatch repository; std::regex_search(path, repository, cached))
            text += repository.format("\"$1/$2\"");
        else
            text += fmt::format("\"{}\"", path.substr(path.rfind('/') + 1));
        copied = end + 1;
    }
    return text.append(config.substr(copied));
}

SideFile withoutLocalPaths(SideFile file)
{
    const std::string name = std::filesystem::path(file.name).filename();
    const std::string_view text = asText(file.content.bytes);
    const bool isCard = name == "README.md" && text.find("base_model:") != std::string_view::npos;
    if (!isCard && (!name.ends_with(".json") || (name.find("config") == std::string::npos && name != kPipelineIndex)))
        return file;
    static const std::regex base(R"((base_model:( |adapter:))/([^\n]{0,999}/)?)"); // as PEFT writes its card
    SideFile edited =
        sideFileOf(file.name, isCard ? std::regex_replace(std::string(text), base, "$1") : withoutLocalPaths(text));
    edited.origin = std::move(file.origin);
    return edited;
}

SideFile sideFileOf(std::string name, std::string text)
{
    const auto owner = std::make_shared<const std::string>(std::move(text));
    return {std::move(name), {asBytes(*owner), owner}, nullptr};
}

} // namespace halfwise
