#include "app/client/RemoteModel.h"

#include "core/base/JsonFields.h"
#include "core/report/record/RecordedModel.h"

#include <algorithm>
#include <cstring>

namespace halfwise {
namespace {

OrderedJson modelToJson(const Model& model, const std::string& stamp)
{
    return {{"file", std::filesystem::absolute(model.file).string()},
            {"source", model.source ? model.source->job("source", {}) : OrderedJson()},
            {"weights", model.weights},
            {"stamp", stamp}};
}

Model modelFromJson(const Json& json)
{
    const Json& source = json.at("source");
    return {json.at("file").get<std::string>(),
            source.is_null() ? std::nullopt : std::optional(CaptureRequest::fromJob(source)), json.at("weights")};
}

/// A record's outline, and what else a saved plan depends on.
OrderedJson treeToJson(const ModuleTree& tree)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    OrderedJson json = outlineOf(tree);
    for (std::size_t index = 0; index < tree.tensors().size(); ++index)
        json["tensors"][index].update(
            {{"persistent", tree.tensors()[index].persistent}, {"fixed", tree.tensors()[index].isFixed}});
    json["methods"] = checkpoint.methods;
    json["keys"] = checkpoint.origin.names;
    json["extras"] = OrderedJson::array();
    for (const StoredTensor& extra : checkpoint.origin.extras)
        json["extras"].push_back({{"name", extra.name},
                                  {"dtype", dtypeName(extra.data.dtype)},
                                  {"shape", extra.data.shape},
                                  {"persistent", extra.persistent},
                                  {"fixed", extra.isFixed}});
    return json;
}

std::shared_ptr<const ModuleTree> treeFromJson(const Json& json, const Model& model)
{
    const auto refuse = [host = model.server->host](const ByteSink& /*consume*/) {
        throw badInput("The weights are on {}, and do not travel.", host);
    };
    const auto complete = [&](StoredTensor& tensor, const Json& entry) {
        tensor.data = TensorData::decoded(refuse, dtypeFromName(entry.at("dtype").get<std::string>()).value(),
                                          entry.at("shape"), tensor.name);
        tensor.persistent = entry.at("persistent");
        tensor.isFixed = entry.at("fixed");
    };
    const auto checkpoint = std::make_shared<Checkpoint>(treeFromOutline(json, {.folder = model.file})->checkpoint());
    checkpoint->folder = model.file; // which gives it a path, with no file to map
    checkpoint->format = FileFormat::Pt2;
    checkpoint->hasGraph = true;
    json.at("methods").get_to(checkpoint->methods);
    json.at("keys").get_to(checkpoint->origin.names);
    for (std::size_t index = 0; index < checkpoint->tensors.size(); ++index)
        complete(checkpoint->tensors[index], json["tensors"][index]);
    for (const Json& entry : json.at("extras"))
        complete(checkpoint->origin.extras.emplace_back(StoredTensor{entry.at("name")}), entry);
    return std::make_shared<const ModuleTree>(checkpoint);
}

/// Null unless this machine has the server's very file, and all that it refers to.
std::shared_ptr<const ModuleTree> sharedTree(const std::filesystem::path& file, const std::string& stamp)
{
    try {
        return stamp == stampOf(file) ? std::make_shared<const ModuleTree>(openCheckpoint(file)) : nullptr;
    } catch (const Error&) {
        return nullptr;
    }
}

} // namespace

std::string stampOf(const std::filesystem::path& file)
{
    const std::optional<FileStamp> stamp = FileStamp::of(file);
    return stamp ? fmt::format("{} {}", stamp->size, stamp->modifiedNanoseconds) : "";
}

OrderedJson requestAbout(std::string_view type, const Model& model)
{
    return {{"type", type}, {"opened", modelToJson(model, model.server.value().stamp)}};
}

Model modelInRequest(const Json& request)
{
    Model model = modelFromJson(request.at("opened"));
    if (request["opened"].at("stamp") != stampOf(model.file))
        throw badInput("{} has changed or gone on the server since it was opened. Save the plan, and open the model "
                       "again.",
                       model.file.string());
    return model;
}

OrderedJson openModelToJson(const OpenModel& opened)
{
    return {{"opened", modelToJson(opened.model, stampOf(opened.model.file))},
            {"outline", treeToJson(*opened.tree)},
            {"plan", opened.carried.toJson()},
            {"notes", opened.notes}};
}

OpenModel openModelFromJson(const Json& json, Server server)
{
    Model model = modelFromJson(json.at("opened"));
    server.stamp = json["opened"].at("stamp");
    const auto shared = sharedTree(model.file, server.stamp);
    server.sharesFile = shared != nullptr;
    model.server = std::move(server);
    return {model, shared ? shared : treeFromJson(json.at("outline"), model),
            Plan::fromJson(json.at("plan"), "The model's own plan"), json.at("notes")};
}

bool haveSameOutline(const ModuleTree& a, const ModuleTree& b)
{
    return outlineOf(a) == outlineOf(b);
}

} // namespace halfwise
