#include "core/export/ExportedConfig.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <fmt/format.h>

#include <regex>

namespace halfwise {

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
    if (!name.ends_with(".json") || (name.find("config") == std::string::npos && name != kPipelineIndex))
        return file;
    SideFile edited = sideFileOf(file.name, withoutLocalPaths(asText(file.content.bytes)));
    edited.origin = std::move(file.origin);
    return edited;
}

SideFile sideFileOf(std::string name, std::string text)
{
    const auto owner = std::make_shared<const std::string>(std::move(text));
    return {std::move(name), {asBytes(*owner), owner}, nullptr};
}

} // namespace halfwise
