#include "core/report/record/RecordedModel.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

struct OutlinedModule : StoredModule {
};
HALFWISE_JSON(OutlinedModule, ("path", path), ("type", type), ("same_as", sameAs), ("linear", isLinear, OmittedIfEmpty))

struct OutlinedTensor {
    std::string name;
    DType dtype = DType::Fp32;
    std::vector<std::int64_t> shape;
    std::string role;
    std::optional<std::string> tiedTo;
};
HALFWISE_JSON(OutlinedTensor, ("name", name), ("dtype", dtype), ("shape", shape), ("role", role), ("tied_to", tiedTo))

} // namespace

OrderedJson outlineOf(const ModuleTree& tree)
{
    std::vector<OutlinedModule> modules;
    for (const Module& module : tree.modules()) {
        const std::string& first = tree.modules()[module.identity].path;
        modules.push_back({{module.path, module.type, first == module.path ? std::nullopt : std::optional(first)}});
        if (module.isLinear || module.type == "Linear")
            modules.back().isLinear = module.isLinear;
    }
    std::vector<OutlinedTensor> tensors;
    for (const StoredTensor& tensor : tree.tensors())
        tensors.push_back({tensor.name, tensor.data.dtype, tensor.data.shape,
                           tensor.role == TensorRole::Buffer ? "buffer" : "parameter",
                           tensor.tiedTo ? std::optional(tree.tensors()[*tensor.tiedTo].name) : std::nullopt});
    return {{"modules", modules}, {"tensors", tensors}, {"inputs", tree.checkpoint().inputs}};
}

std::shared_ptr<const ModuleTree> treeFromOutline(const Json& outline, const Checkpoint& file)
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    const auto refuse = [name = file.path().string()](const ByteSink& /*consume*/) {
        throw badInput("{} is the record of a run, and holds no weights. Open the model itself.", name);
    };
    checkpoint->file = file.file;
    checkpoint->metadata = file.metadata;
    checkpoint->format = &formatNamed("hdf5");
    outline.at("inputs").get_to(checkpoint->inputs);
    for (const Json& module : outline.at("modules"))
        checkpoint->modules.push_back(module.get<OutlinedModule>());
    std::map<std::string, std::size_t> untied;
    for (const OutlinedTensor& entry : outline.at("tensors").get<std::vector<OutlinedTensor>>()) {
        if (!entry.tiedTo)
            untied.emplace(entry.name, checkpoint->tensors.size());
        checkpoint->tensors.push_back(
            {.name = entry.name,
             .data = TensorData::decoded(refuse, entry.dtype, entry.shape, entry.name),
             .role = entry.role == "buffer" ? TensorRole::Buffer : TensorRole::Parameter,
             .tiedTo = entry.tiedTo ? std::optional(untied.at(*entry.tiedTo)) : std::nullopt});
    }
    return std::make_shared<const ModuleTree>(checkpoint);
}

bool haveSameModules(const ModuleTree& a, const ModuleTree& b)
{
    return std::equal(a.modules().begin(), a.modules().end(), b.modules().begin(), b.modules().end(),
                      [](const Module& x, const Module& y) { return x.path == y.path && x.type == y.type; });
}

} // namespace halfwise
