#include "core/report/record/RecordedModel.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

namespace halfwise {

OrderedJson outlineOf(const ModuleTree& tree)
{
    OrderedJson outline{
        {"modules", OrderedJson::array()}, {"tensors", OrderedJson::array()}, {"inputs", tree.checkpoint().inputs}};
    for (const Module& module : tree.modules()) {
        const std::string& first = tree.modules()[module.identity].path;
        outline["modules"].push_back({{"path", module.path},
                                      {"type", module.type},
                                      {"same_as", first == module.path ? OrderedJson() : OrderedJson(first)}});
    }
    for (const StoredTensor& tensor : tree.tensors())
        outline["tensors"].push_back(
            {{"name", tensor.name},
             {"dtype", dtypeName(tensor.data.dtype)},
             {"shape", tensor.data.shape},
             {"role", tensor.role == TensorRole::Buffer ? "buffer" : "parameter"},
             {"tied_to", tensor.tiedTo ? OrderedJson(tree.tensors()[*tensor.tiedTo].name) : OrderedJson()}});
    return outline;
}

std::shared_ptr<const ModuleTree> treeFromOutline(const Json& outline, const Checkpoint& file)
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    const auto refuse = [name = file.path().string()](const ByteSink& /*consume*/) {
        throw badInput("{} is the record of a run, and holds no weights. Open the model itself.", name);
    };
    checkpoint->file = file.file;
    checkpoint->metadata = file.metadata;
    checkpoint->format = FileFormat::Hdf5;
    outline.at("inputs").get_to(checkpoint->inputs);
    for (const Json& module : outline.at("modules")) {
        const Json& first = module.at("same_as");
        checkpoint->modules.push_back({module.at("path"), module.at("type"),
                                       first.is_null() ? std::nullopt : std::optional(first.get<std::string>())});
    }
    std::map<std::string, std::size_t> untied;
    for (const Json& entry : outline.at("tensors")) {
        StoredTensor tensor{entry.at("name")};
        const std::optional<DType> dtype = dtypeFromName(entry.at("dtype").get<std::string>());
        if (!dtype)
            throw badInput("'{}' has an unknown dtype", tensor.name);
        tensor.data = TensorData::decoded(refuse, *dtype, entry.at("shape"), tensor.name);
        tensor.role = entry.at("role") == "buffer" ? TensorRole::Buffer : TensorRole::Parameter;
        if (entry.at("tied_to").is_null())
            untied.emplace(tensor.name, checkpoint->tensors.size());
        else
            tensor.tiedTo = untied.at(entry["tied_to"]);
        checkpoint->tensors.push_back(std::move(tensor));
    }
    return std::make_shared<const ModuleTree>(checkpoint);
}

bool haveSameModules(const ModuleTree& a, const ModuleTree& b)
{
    return std::equal(a.modules().begin(), a.modules().end(), b.modules().begin(), b.modules().end(),
                      [](const Module& x, const Module& y) { return x.path == y.path && x.type == y.type; });
}

} // namespace halfwise
