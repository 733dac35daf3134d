#include "app/sources/Project.h"

#include "app/process/Installation.h"
#include "app/sources/Examples.h"
#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/plan/PlanKeys.h"

namespace halfwise {

// The plans are converted separately, so that an error in one can name it. Users may write these files by hand.
HALFWISE_JSON(Project, ("title", title, Defaulted), ("model", model), ("runs", runs, Defaulted),
              ("engine", engine, Defaulted), (kInline, settings))

namespace {

namespace fs = std::filesystem;

/// Returns where the file's name ends in a source, which may go on with ":function".
std::size_t endOfFile(const std::string& source)
{
    const std::size_t mark = source.rfind(".py:");
    return mark == std::string::npos ? source.size() : mark + 3;
}

/// Applies `change` to whatever may be a path of this machine.
void changePaths(Project& project, const std::function<std::string(const std::string&)>& change)
{
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        const std::string text = option.isPath && project.engine.empty() ? option.get(project.model) : "";
        if (!text.empty())
            option.set(project.model, change(text.substr(0, endOfFile(text))) + text.substr(endOfFile(text)));
    }
}

fs::path folderOf(const fs::path& file)
{
    return fs::absolute(file).lexically_normal().parent_path();
}

} // namespace

CaptureRequest portableName(const Model& model)
{
    if (const std::vector<Example> all = examples(); model.file == examplePath() && !all.empty())
        return {all[0].model()};
    return model.named.value_or(model.source.value_or(CaptureRequest{model.file}));
}

CaptureRequest quickestName(const CaptureRequest& model, const std::string& engine)
{
    const std::vector<Example> all = examples();
    const bool isFirst = !all.empty() && model == CaptureRequest{all[0].model()};
    return isFirst && engine.empty() ? CaptureRequest{examplePath()} : model;
}

Project Project::about(const Model& model, bool runs, std::string title)
{
    Project project{std::move(title), portableName(model), runs, model.engineCommand()};
    changePaths(project, [](const std::string& text) {
        std::error_code ignored;
        return fs::exists(text, ignored) ? fs::absolute(text).lexically_normal().string() : text;
    });
    return project;
}

std::vector<std::string> Project::programs() const
{
    std::vector<std::string> found;
    if (!engine.empty())
        found.push_back("the command " + printable(engine));
    if (!model.python.empty())
        found.push_back("the interpreter " + printable(model.python));
    if (model.source.find(".py") != std::string::npos && isSource(model.source))
        found.push_back("the code of " + printable(model.source));
    if (model.trustRemoteCode)
        found.push_back("the code in the repository " + printable(model.withRevision(model.source)));
    return found;
}

OrderedJson Project::toJson(const fs::path& folder) const
{
    Project saved{title, model, runs, engine, settings};
    changePaths(saved, [&](const std::string& text) {
        const std::string relative = fs::path(text).lexically_relative(folder);
        const bool isNear = !folder.empty() && text.starts_with('/') && !relative.starts_with("../../..");
        return !isNear ? text : relative.starts_with("../") ? relative : "./" + relative;
    });
    OrderedJson json{{"halfwise_project", kVersion}};
    json.update(OrderedJson(saved));
    json.update(plan.toJson());
    json["plans"] = OrderedJson::array();
    for (const NamedPlan& named : plans)
        json["plans"].push_back({{"name", named.name}, {"plan", named.plan.toJson()}});
    return json;
}

Project Project::fromJson(const Json& json, std::string_view subject, const fs::path& folder)
{
    if (!json.is_object() || !json.value("halfwise_project", Json()).is_number())
        throw badInput(R"({} is not a project: it lacks the number "halfwise_project".)", subject);
    if (json["halfwise_project"] > kVersion)
        throw badInput("{} is a project of version {}, and this Halfwise reads up to {}. Update Halfwise.", subject,
                       json["halfwise_project"].dump(), kVersion);
    checkPlanKeys(json, subject);
    KnownKeys modelKeys;
    for (const Option<CaptureRequest>& option : kSourceOptions)
        modelKeys[option.key];
    checkKeys(json.value("model", Json()), modelKeys, fmt::format(R"({}, "model")", subject));
    Project project;
    try {
        json.get_to(project);
        for (const Json& named : json.value("plans", Json::array())) {
            const std::string name = named.at("name");
            project.plans.push_back({name, Plan::fromJson(named.at("plan"), fmt::format("'{}' in {}", name, subject))});
        }
    } catch (const Json::exception& error) {
        throw badInput("The project {} is damaged: {}.", subject, jsonProblem(error));
    }
    if (project.model.source.empty())
        throw badInput(R"(The project {} names no model: "source" is missing from its "model".)", subject);
    project.plan = Plan::fromJson(json, subject);
    project.plan.codes.clear();
    for (NamedPlan& named : project.plans)
        named.plan.codes.clear();
    changePaths(project, [&](const std::string& text) {
        return text.starts_with("./") || text.starts_with("../") ? (folder / text).lexically_normal().string() : text;
    });
    return project;
}

void Project::save(const fs::path& path) const
{
    saveText(path, dumpJson(toJson(folderOf(path)), 2) + '\n');
}

Project Project::load(const fs::path& path)
{
    return fromJson(readPlanFile(path), path.string(), folderOf(path));
}

} // namespace halfwise
