#include "app/sources/RemoteModel.h"

#include "core/base/JsonFields.h"
#include "core/report/record/RecordedModel.h"

#include <algorithm>
#include <cstring>

namespace halfwise {

ClientFolders ClientFolders::own()
{
    std::error_code ignored;
    const char* home = std::getenv("HOME");
    return {std::filesystem::current_path(ignored), home ? home : ""};
}

HALFWISE_JSON(ClientFolders, ("working", working), ("home", home))
HALFWISE_JSON(OpenRequest, (kInline, model), ("client", client), ("carries_plan", carriesPlan))

namespace {

/// The "opened" key of a message, which names a model on the server.
struct ModelOnServer {
    std::string file;
    std::optional<CaptureRequest> source;
    std::string weights;
    std::string stamp;

    static ModelOnServer of(const Model& model, std::string stamp)
    {
        return {std::filesystem::absolute(model.file), model.source, model.weights, std::move(stamp)};
    }
    Model model() const { return {file, source, weights}; }
};
HALFWISE_JSON(ModelOnServer, ("file", file), ("source", source), ("weights", weights), ("stamp", stamp))

/// Returns a file's size and modification time, which are the same on every machine that mounts it, or an empty text.
std::string stampOf(const std::filesystem::path& file)
{
    const std::optional<FileStamp> stamp = FileStamp::of(file);
    return stamp ? fmt::format("{} {}", stamp->size, stamp->modifiedNanoseconds) : "";
}

/// Returns the outline that a record keeps of a tree, with the further facts that a saved plan depends on.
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
    checkpoint->format = &formatNamed("pt2");
    checkpoint->hasGraph = true;
    json.at("methods").get_to(checkpoint->methods);
    json.at("keys").get_to(checkpoint->origin.names);
    for (std::size_t index = 0; index < checkpoint->tensors.size(); ++index)
        complete(checkpoint->tensors[index], json["tensors"][index]);
    for (const Json& entry : json.at("extras"))
        complete(checkpoint->origin.extras.emplace_back(StoredTensor{entry.at("name")}), entry);
    return std::make_shared<const ModuleTree>(checkpoint);
}

/// Returns the tree of the server's file, or null unless this machine has that same file and all that it refers to.
std::shared_ptr<const ModuleTree> sharedTree(const std::filesystem::path& file, const std::string& stamp)
{
    try {
        return stamp == stampOf(file) ? std::make_shared<const ModuleTree>(openCheckpoint(file)) : nullptr;
    } catch (const Error&) {
        return nullptr;
    }
}

} // namespace

OrderedJson requestAbout(std::string_view type, const Model& model)
{
    return {{"type", type}, {"opened", ModelOnServer::of(model, model.server.value().stamp)}};
}

Model modelInRequest(const Json& request)
{
    const auto opened = request.at("opened").get<ModelOnServer>();
    if (opened.stamp != stampOf(opened.file))
        throw badInput("{} has changed or gone on the server since it was opened. Save the plan, and open the model "
                       "again.",
                       opened.file);
    return opened.model();
}

OrderedJson openModelToJson(const OpenModel& opened)
{
    return {{"opened", ModelOnServer::of(opened.model, stampOf(opened.model.file))},
            {"outline", treeToJson(*opened.tree)},
            {"plan", opened.carried.toJson()},
            {"notes", opened.notes},
            {"cpu_snapshot", opened.model.isCpuSnapshot}};
}

OpenModel openModelFromJson(const Json& json, Server server)
{
    const auto opened = json.at("opened").get<ModelOnServer>();
    Model model = opened.model();
    model.isCpuSnapshot = json.at("cpu_snapshot");
    server.stamp = opened.stamp;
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
