#include "core/plan/ExportedConfig.h"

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
    static const std::regex entry(R"re("(\w{1,99})"\s{0,99}:\s{0,99}"(/[^"/]{1,255}(?:/[^"]{0,1999})?)")re");
    static const std::regex cached(R"re(/models--([^/]+?)--([^/]+)/snapshots/)re");
    std::string text;
    const char* copied = config.data();
    for (std::cregex_iterator found(copied, copied + config.size(), entry); found != std::cregex_iterator(); ++found) {
        const std::string key = found->str(1);
        const std::string path = found->str(2).substr(0, found->str(2).find_last_not_of('/') + 1);
        // A token may begin with a slash too.
        const bool isPath = key.ends_with("path") || key.ends_with("_dir") || key.ends_with("_file") ||
                            (path.rfind('/') > 0 && key != "content" && !key.ends_with("token"));
        if (!isPath || path.ends_with('\\'))
            continue;
        std::smatch repository;
        text.append(copied, (*found)[2].first - 1);
        if (key.ends_with("_file")) // the loader then takes the file in its own folder
            text += "null";
        else if (std::regex_search(path, repository, cached))
            text += repository.format("\"$1/$2\"");
        else
            text += fmt::format("\"{}\"", path.substr(path.rfind('/') + 1));
        copied = (*found)[0].second;
    }
    return text.append(copied, config.data() + config.size());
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
