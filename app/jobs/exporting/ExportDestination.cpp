#include "app/jobs/exporting/ExportDestination.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/ExportedFolder.h"
#include "core/export/FolderContents.h"

namespace halfwise {
namespace {

bool isSameFile(const std::filesystem::path& first, const std::filesystem::path& second)
{
    std::error_code ignored;
    return std::filesystem::equivalent(first, second, ignored);
}

/// Lists what `original` holds and an export of the captured model would not.
std::vector<std::string> lostOf(const Checkpoint& original, const ModuleTree& tree, bool keepsMetadata)
{
    std::map<std::string, const TensorData*> exported;
    for (const ExportedTensor& tensor : exportedTensors(tree, resolve({}, tree)))
        exported.emplace(tensor.key, &tensor.stored->data);
    // A folder's export takes the metadata from its original.
    std::vector<std::string> lost = keepsMetadata ? original.otherContent : contentBesideTensors(original);
    for (const StoredTensor& tensor : original.tensors) {
        const auto found = exported.find(tensor.name);
        if (found == exported.end() || found->second->shape != tensor.data.shape)
            lost.push_back(printable(tensor.name));
        else if (const DType held = found->second->dtype;
                 held != tensor.data.dtype && bitWidth(held) <= bitWidth(tensor.data.dtype))
            lost.push_back(fmt::format("the precision of {}", printable(tensor.name)));
    }
    return lost;
}

/// Returns the checkpoint that the model's values came from, or nothing if only a capture or the hub's cache has them.
std::filesystem::path ownWeights(const Model& model, const ModuleTree& tree)
{
    if (!tree.checkpoint().hasGraph)
        return model.file;
    const std::string source = model.source ? model.source->source : "";
    return !model.weights.empty() ? model.weights : namesCheckpoint({source}) ? source : "";
}

/// Throws if the export would lose something by replacing these files: a single file, or an index and its shards.
void checkReplaced(const Model& model, const ModuleTree& tree, const std::vector<std::filesystem::path>& replaced,
                   ExportFormat format, InputFiles inputs)
{
    const bool writesWeights = !isProgram(format) && format != ExportFormat::Python;
    const std::filesystem::path own =
        writesWeights && !replaced.empty() && std::filesystem::exists(replaced[0]) ? ownWeights(model, tree) : "";
    const auto original = own.empty() ? nullptr : openCheckpoint(own);
    const bool isInPlace = original && isSameFile(original->file->path(), replaced[0]);
    if (!isInPlace)
        inputs.add(model, tree.checkpoint());
    inputs.checkOutputs("The export", replaced);
    if (!isInPlace)
        return;
    // Weights may be converted onto themselves where nothing is lost.
    const std::vector<std::string> lost =
        tree.checkpoint().hasGraph ? lostOf(*original, tree, format == ExportFormat::Folder && model.weights.empty())
        : original->shards.empty() ? std::vector<std::string>()
                                   : original->otherContent;
    if (!lost.empty())
        throw badInput("{} holds more than the model's weights, and an export of the model would lose {}. Name another "
                       "file.",
                       replaced[0].string(), listing(lost, 3));
}

} // namespace

void checkExportDestination(const Model& model, const ModuleTree& tree, const ExportOptions& options)
{
    const std::filesystem::path& path = options.path;
    const ExportFormat format = exportFormatOf(path);
    if (isProgram(format) && !tree.checkpoint().hasGraph)
        throw badInput(
            "A file that ends in {} holds a forward pass, and {} has weights only. Convert the model's source or its "
            "capture, with this file as --weights.",
            lowerCase(path.extension().string()), model.file.string());
    const std::filesystem::path named = path.has_filename() ? path : path.parent_path();
    if (!std::filesystem::is_directory(std::filesystem::absolute(named).parent_path()))
        throw badInput("{} cannot be written: its folder does not exist.", path.string());

    if (format == ExportFormat::Folder) {
        const auto component = options.wholePipeline ? componentFolder(model, tree) : std::nullopt;
        if (component)
            checkExportPipeline(*component, path);
        const std::filesystem::path folder = component ? named / component->filename() : named;
        if (component && !ExportedFolder::isExport(folder)) // a copied component, which checkExportPipeline has checked
            return;
        const ExportedFolder earlier(folder);
        const Checkpoint& checkpoint = tree.checkpoint();
        const bool isOwnFolder = isSameFile(model.source ? model.source->source : checkpoint.folder.string(), folder);
        if (isOwnFolder && holdsAdapter(folder) && !isAdapter(checkpoint) && !hasAdapterKeys(checkpoint.origin))
            throw badInput("{} holds an adapter, which this export of it would remove. Name another folder.",
                           folder.string());
        std::vector<std::filesystem::path> weights;
        for (const std::string& name : earlier.weights())
            weights.push_back(folder / name);
        checkReplaced(model, tree, weights, format, options.inputs);
        return;
    }

    checkExportFile(tree.checkpoint(), path);
    if (format == ExportFormat::Python && std::filesystem::is_regular_file(path)) {
        const MappedFile earlier(path);
        if (!earlier.bytes().empty() && !isUneditedSnippet(asText(earlier.bytes())))
            throw badInput("{} is code of yours, such as the model's own source or an export that may have been "
                           "edited. Write the plan's Python to another file.",
                           path.string());
    }
    std::vector<std::filesystem::path> replaced{path};
    if (format == ExportFormat::Onnx)
        replaced.emplace_back(path.string() + ".data");
    checkReplaced(model, tree, replaced, format, options.inputs);
}

} // namespace halfwise
