#include "app/sources/Examples.h"

#include "app/process/Installation.h"
#include "app/process/SetUp.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/MappedFile.h"

namespace halfwise {

std::vector<Example> examples()
{
    const std::filesystem::path folder = examplePath().parent_path();
    const std::filesystem::path index = folder / "examples.json";
    std::vector<Example> all;
    if (!hasEngine() || !std::filesystem::exists(index))
        return all;
    for (const Json& entry : parseJson(asText(MappedFile(index).bytes()), index.string())) {
        const std::string source = entry.at("source");
        all.push_back({entry.at("name"), entry.at("title"),
                       source.starts_with("timm:") ? source : (folder / source).string(),
                       Plan::fromJson(entry.at("plan"), index.string())});
        if (entry.contains("training"))
            all.back().recipe = entry["training"].get<Recipe>();
    }
    return all;
}

std::filesystem::path exampleTextPath()
{
    return examplePath().parent_path() / "text.txt";
}

std::optional<Example> exampleNamed(const std::string& model)
{
    if (!model.starts_with("example:"))
        return std::nullopt;
    std::string choices;
    for (const Example& example : examples()) {
        if (example.model() == model)
            return example;
        choices += fmt::format("\n  {:<28}{}", example.model(), example.title);
    }
    throw badInput("There is no {}. The examples are:{}", model, choices.c_str());
}

} // namespace halfwise
