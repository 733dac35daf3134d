#include "core/export/Export.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/ExportRun.h"

#include <set>

namespace halfwise {
namespace {

/// Returns the format that a file's name asks for, or null.
const FileFormat* formatOfName(const std::filesystem::path& path)
{
    return formatWithExtension(knownExtensionOf(path.filename().string()));
}

/// Returns whether an export in this format is a copy of the checkpoint's own file, with more than its tensors.
bool rewritesAs(const Checkpoint& checkpoint, const FileFormat& format)
{
    return checkpoint.rewrite && (&format == checkpoint.format || format.name == checkpoint.format->rewritesAs);
}

/// Returns whether an export in this format keeps everything that the checkpoint holds beside its tensors.
bool keepsEverything(const Checkpoint& checkpoint, const FileFormat& format)
{
    if (&format == checkpoint.format)
        return checkpoint.rewrite || format.holdsAnyMetadata;
    return rewritesAs(checkpoint, format) && checkpoint.format->requiredContent.empty();
}

} // namespace

ExportFormat exportFormatOf(const std::filesystem::path& path)
{
    // Nobody who types one of these means a folder.
    static const std::set<std::string> others{".npy", ".json", ".safetensor", ".tar", ".zip"};
    const std::string extension = lowerCase(path.extension().string());
    const FileFormat* format = formatOfName(path);
    if (format == &formatNamed("pt2"))
        return ExportFormat::Pt2;
    if (extension == ".onnx")
        return ExportFormat::Onnx;
    if (format && format->isExportable())
        return ExportFormat::Weights;
    if (format || others.contains(extension))
        throw badInput("Halfwise does not write {} files. Use a name that ends in {}, .pt2, .onnx or .py, or one with "
                       "no extension "
                       "for a Hugging Face folder.",
                       extension, exportExtensionList());
    return extension == ".py" ? ExportFormat::Python : ExportFormat::Folder;
}

bool rewritesOwnFile(const Checkpoint& checkpoint, const std::filesystem::path& path)
{
    return exportFormatOf(path) == ExportFormat::Weights && rewritesAs(checkpoint, *formatOfName(path));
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
    return ExportRun(tree, plan, {ExportFormat::Pt2, &formatNamed("pt2")}, progress).examine();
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
    const ExportFormat kind = exportFormatOf(path);
    const FileFormat* format = kind == ExportFormat::Weights ? formatOfName(path) : nullptr;
    if (format && !format->write && !rewritesAs(checkpoint, *format))
        throw badInput("A {} file holds {}, and {} has none. Export to a file that ends in {}.", format->extensions[0],
                       format->requiredContent, checkpoint.path().string(),
                       formatNamed(format->rewritesAs.empty() ? "safetensors" : format->rewritesAs).extensions[0]);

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
    const std::vector<std::string> lost = contentBesideTensors(checkpoint);
    if (kind == ExportFormat::Pt2 && isDestination(*checkpoint.file))
        throw badInput(
            "{} is the source itself, and an exported program lacks its other shapes and traces. Name another file.",
            path.string());
    if (isDestination(*checkpoint.file) && !(format && keepsEverything(checkpoint, *format)) && !lost.empty())
        throw badInput(
            "{} is the source itself, and its extension asks for a format that would lose {}. Name another file.",
            path.string(), listing(lost, 3));
}

ExportSummary exportModel(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path,
                          bool allowOverflow, const Progress& progress)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    checkExportFile(checkpoint, path);
    // A name with no extension of a checkpoint, such as a scratch file's, gets safetensors.
    const FileFormat& format =
        exportFormatOf(path) == ExportFormat::Weights ? *formatOfName(path) : formatNamed("safetensors");
    const bool rewrites = rewritesAs(checkpoint, format);
    ExportRun run(tree, plan, {ExportFormat::Weights, &format, path, rewrites, allowOverflow}, progress);
    return run.write([&](Conversion& conversion) {
        AtomicFile& file = run.stage(path);
        if (format.holdsAnyMetadata)
            conversion.metadata = mergedMetadata(checkpoint.metadata, conversion.metadata);
        if (rewrites)
            checkpoint.rewrite(conversion, file);
        else
            format.write(conversion, file);
        if (std::error_code ignored;
            !conversion.leftOut.empty() && std::filesystem::equivalent(checkpoint.file->path(), path, ignored))
            throw badInput("{} is the source itself, and the export would lose {}. Name another file.", path.string(),
                           listing(conversion.leftOut, 3));
    });
}

} // namespace halfwise
