#include "core/export/Export.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/Safetensors.h"
#include "core/checkpoint/hdf5/Hdf5.h"
#include "core/checkpoint/torch/TorchSave.h"
#include "core/export/ExportRun.h"

#include <set>

namespace halfwise {
namespace {

/// Whether the checkpoint can be written again in this format with all that it holds.
bool rewritesAs(const Checkpoint& checkpoint, ExportFormat format)
{
    const bool isHdf5 = checkpoint.format == FileFormat::Hdf5 || checkpoint.format == FileFormat::Keras;
    return checkpoint.rewrite &&
           (isHdf5 ? format == ExportFormat::Hdf5 || format == ExportFormat::Keras : format == ExportFormat::Torch);
}

} // namespace

ExportFormat exportFormatOf(const std::filesystem::path& path)
{
    using enum ExportFormat;
    static const std::map<std::string, ExportFormat> written{{".safetensors", Safetensors},
                                                             {".pt", Torch},
                                                             {".pth", Torch},
                                                             {".bin", Torch},
                                                             {".ckpt", Torch},
                                                             {".h5", Hdf5},
                                                             {".hdf5", Hdf5},
                                                             {".keras", Keras},
                                                             {".pt2", Pt2},
                                                             {".py", Python}};
    static const std::set<std::string> others{".npz", ".npy", ".onnx", ".gguf", ".json", ".safetensor", ".tar", ".zip"};
    const std::string name = lowerCase(path.filename().string());
    const std::string extension = std::filesystem::path(name).extension();
    if (name.ends_with(".pth.tar") || name.ends_with(".pt.tar")) // a habit, and no tar
        return Torch;
    if (others.contains(extension))
        throw badInput(
            "Halfwise does not write {} files. The name must end in .safetensors, .pt, .pth, .bin, .ckpt, .h5, "
            ".keras, .pt2 or .py, or have no extension for a Hugging Face folder.",
            extension);
    return written.contains(extension) ? written.at(extension) : Folder;
}

void ExportSummary::leaveOut(const std::vector<std::string>& more)
{
    if (more.empty() && leftOut.empty())
        return;
    if (leftOut.empty())
        notes.emplace(notes.begin());
    leftOut.insert(leftOut.end(), more.begin(), more.end());
    notes[0] = fmt::format("Left out: {}.", printable(listing(leftOut, 12)));
}

std::string ExportSummary::describe(std::string_view fileName) const
{
    constexpr std::size_t kListed = 5;
    std::string list;
    for (std::size_t i = 0; i < std::min(overflows.size(), kListed); ++i)
        list += fmt::format("\n  {}: {} beyond the range of {}", printable(overflows[i].tensor),
                            formatCount(overflows[i].count, "value", "values"), dtypeName(overflows[i].dtype));
    if (overflows.size() > kListed)
        list += fmt::format("\n  and {} more", overflows.size() - kListed);
    if (!written)
        return fmt::format("Nothing was written, because finite weights would become infinite:{}\n"
                           "Give those tensors a dtype with a wider range.",
                           list);

    std::string text = fmt::format("Wrote {}: {}", fileName, formatBytes(fileBytes));
    text += tensors == 0 ? "."
                         : fmt::format(", with {} of {} converted.", formatCount(converted),
                                       formatCount(tensors, "tensor", "tensors"));
    for (const std::string& note : notes)
        text += '\n' + note;
    return overflows.empty() ? text : text + "\nThese weights became infinite:" + list;
}

ExportSummary examineExport(const ModuleTree& tree, const Plan& plan, const Progress& progress)
{
    return ExportRun(tree, plan, {ExportFormat::Pt2}, progress).examine();
}

std::vector<std::string> contentBesideTensors(const Checkpoint& checkpoint)
{
    std::vector<std::string> content = checkpoint.otherContent;
    for (const auto& [key, text] : checkpoint.metadata) {
        if (!isOwnMetadata(key) && key != "format")
            content.push_back("the metadata's " + key);
    }
    return content;
}

void checkExportFile(const Checkpoint& checkpoint, const std::filesystem::path& path)
{
    const ExportFormat format = exportFormatOf(path);
    if (format == ExportFormat::Keras && checkpoint.format != FileFormat::Keras)
        throw badInput("A .keras file holds a Keras model's configuration, and {} has none. Export to an .h5 file.",
                       checkpoint.path().string());
    const auto isDestination = [&](const MappedFile& file) {
        std::error_code ignored;
        return std::filesystem::equivalent(file.path(), path, ignored);
    };
    const auto isOwnShard = [&](const Shard& shard) { return isDestination(*shard.file); };
    std::error_code ignored;
    const auto folderOf = [](const std::filesystem::path& file) {
        return std::filesystem::absolute(file).parent_path();
    };
    const bool isSibling = !isDestination(*checkpoint.file) &&
                           std::filesystem::equivalent(folderOf(checkpoint.file->path()), folderOf(path), ignored);
    if (std::filesystem::exists(path.string() + ".index.json", ignored) && !isDestination(*checkpoint.file))
        throw badInput("A loader would take {} in the place of the shards beside it. Name another file.",
                       path.string());
    if (std::any_of(checkpoint.shards.begin(), checkpoint.shards.end(), isOwnShard) ||
        (isShard(path) && std::filesystem::exists(path, ignored) && (checkpoint.hasGraph || isSibling)))
        throw badInput("{} is a shard of a checkpoint, which would no longer fit together. Name another file.",
                       path.string());
    const bool isOwnFormat = format == ExportFormat::Safetensors
                                 ? checkpoint.format == FileFormat::Safetensors
                                 : rewritesAs(checkpoint, format) &&
                                       (checkpoint.format == FileFormat::Keras) == (format == ExportFormat::Keras);
    const std::vector<std::string> lost = contentBesideTensors(checkpoint);
    if (format == ExportFormat::Pt2 && isDestination(*checkpoint.file))
        throw badInput(
            "{} is the source itself, and an exported program lacks its other shapes and traces. Name another file.",
            path.string());
    if (isDestination(*checkpoint.file) && !isOwnFormat && !lost.empty())
        throw badInput(
            "{} is the source itself, and its extension asks for a format that would lose {}. Name another file.",
            path.string(), listing(lost, 3));
}

ExportSummary exportModel(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path,
                          bool allowOverflow, const Progress& progress)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    checkExportFile(checkpoint, path);
    const ExportFormat format = exportFormatOf(path);
    const bool rewrites = rewritesAs(checkpoint, format);
    ExportRun run(tree, plan, {format, path, rewrites, allowOverflow}, progress);
    return run.write([&](Conversion& conversion) {
        AtomicFile& file = run.stage(path);
        if (rewrites)
            checkpoint.rewrite(conversion, file);
        else if (format == ExportFormat::Torch)
            writeTorchArchive(conversion, file);
        else if (format == ExportFormat::Hdf5)
            writeHdf5(conversion, file);
        else
            writeSafetensors(conversion, conversion.tensors(),
                             safetensorsMetadata(checkpoint.metadata, conversion.metadata), file);
        if (std::error_code ignored;
            !conversion.leftOut.empty() && std::filesystem::equivalent(checkpoint.file->path(), path, ignored))
            throw badInput("{} is the source itself, and the export would lose {}. Name another file.", path.string(),
                           listing(conversion.leftOut, 3));
    });
}

} // namespace halfwise
