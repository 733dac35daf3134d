#include "core/export/Export.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/ExportedConfig.h"
#include "core/export/ExportedFolder.h"
#include "core/export/FolderContents.h"

#include <algorithm>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// What loading needs of a component, a tokenizer or a scheduler: no second copy of any weights.
FolderContents neededIn(const fs::path& part)
{
    std::set<fs::path> weights;
    const bool choosesWeights = !weightsIn(part).empty();
    if (choosesWeights)
        weights = filesOf(*openCheckpoint(part));
    std::error_code ignored;
    for (const fs::path& path : fs::directory_iterator(part, ignored)) {
        if (!choosesWeights && isWeightsFile(path) && fs::is_regular_file(path, ignored))
            weights.insert(path);
    }
    FolderContents contents = modelFilesIn(part, weights);
    for (const fs::path& path : weights)
        contents.files.push_back(sideFileAt(part, path));
    return contents;
}

/// The folders that the index names, and `component` too.
std::vector<fs::path> partsOf(const fs::path& component)
{
    const fs::path source = component.parent_path();
    const std::string index(asText(MappedFile(source / kPipelineIndex).bytes()));
    std::vector<fs::path> parts;
    for (const fs::path& part : std::set<fs::path>(fs::directory_iterator(source), {})) {
        std::error_code ignored;
        if (part == component ||
            (fs::is_directory(part, ignored) && index.find('"' + part.filename().string() + '"') != std::string::npos))
            parts.push_back(part);
    }
    return parts;
}

/// Throws if the folder's copy of a file differs from it. Local paths are ignored, since the first release copied them.
void throwIfCopyDiffers(const SideFile& file, const fs::path& folder)
{
    std::error_code ignored;
    const fs::path copy = folder / file.name;
    if (fs::exists(copy, ignored) && !fs::equivalent(file.origin->path(), copy, ignored) &&
        asText(file.content.bytes) != asText(withoutLocalPaths(sideFileAt(folder, copy)).content.bytes))
        throw badInput("{} was edited, or is an export of another pipeline: its {} differs. Name a new or an empty "
                       "folder.",
                       folder.string(), file.name);
}

SideFile pipelineIndexOf(const fs::path& source)
{
    return withoutLocalPaths(sideFileAt(source, source / kPipelineIndex));
}

/// Copies a file into the folder, and returns its size. Returns 0 if the file was already there.
std::uint64_t copyUnlessThere(const SideFile& file, const fs::path& folder, const Progress& progress)
{
    std::error_code ignored;
    const fs::path destination = folder / file.name;
    if (fs::exists(destination, ignored))
        return 0;
    progress.report(-1, "Copying " + file.name);
    fs::create_directories(destination.parent_path(), ignored);
    AtomicFile copy(destination);
    copy.expect(file.content.bytes.size());
    Storage(file.content).read([&](Bytes piece) {
        progress.throwIfCancelled();
        copy.write(piece);
    });
    file.origin->throwIfChanged();
    copy.commit();
    return copy.size();
}

/// What goes into `folder` beside the converted component and the index, by its path in the pipeline.
FolderContents restOfPipeline(const fs::path& component, const fs::path& folder, const Progress& progress)
{
    const std::vector<fs::path> parts = partsOf(component);
    FolderContents rest = modelFilesIn(component.parent_path(), {component.parent_path() / kPipelineIndex});
    const auto isOfPart = [&](const std::string& name) {
        return std::any_of(parts.begin(), parts.end(),
                           [&](const fs::path& part) { return name.starts_with(part.filename().string() + '/'); });
    };
    std::erase_if(rest.leftOut, isOfPart);
    std::erase_if(rest.files, [&](const SideFile& file) { return isOfPart(file.name); });
    for (SideFile& file : rest.files)
        file = withoutLocalPaths(file);

    std::vector<std::string> copied;
    std::vector<std::string> kept;
    for (const fs::path& part : parts) {
        const std::string name = part.filename();
        if (part == component)
            continue;
        if (ExportedFolder::isExport(folder / name)) {
            kept.push_back(name);
            continue;
        }
        copied.push_back(name);
        FolderContents contents = neededIn(part);
        for (SideFile& file : contents.files) {
            progress.throwIfCancelled();
            file.name = fmt::format("{}/{}", name, file.name);
            throwIfCopyDiffers(rest.files.emplace_back(withoutLocalPaths(file)), folder);
        }
        for (const std::string& left : contents.leftOut)
            rest.leftOut.push_back(fmt::format("{}/{}", name, left));
        rest.notes.insert(rest.notes.end(), contents.notes.begin(), contents.notes.end());
    }
    if (!copied.empty())
        rest.notes.push_back(fmt::format("These parts of the pipeline are unchanged: {}.", listing(copied, 8)));
    if (!kept.empty())
        rest.notes.push_back(fmt::format("These stay as an earlier export wrote them: {}.", listing(kept, 8)));
    return rest;
}

} // namespace

void checkExportPipeline(const fs::path& component, const fs::path& folder)
{
    std::error_code ignored;
    const std::vector<fs::path> parts = partsOf(component);
    const auto isConverted = [&](const fs::path& part) { return ExportedFolder::isExport(folder / part.filename()); };
    const bool isFree =
        fs::is_directory(folder, ignored) ? fs::is_empty(folder, ignored) : !fs::exists(folder, ignored);
    if (!isFree && std::none_of(parts.begin(), parts.end(), isConverted))
        throw badInput("{} exists and is no earlier export of a pipeline, and writing there could replace your "
                       "files. Name a new or an empty folder.",
                       folder.string());
    throwIfWriteProtected(folder);
    throwIfCopyDiffers(pipelineIndexOf(component.parent_path()), folder);
}

ExportSummary exportPipeline(const ModuleTree& tree, const PlanToWrite& plan, const fs::path& component,
                             const fs::path& folder, FolderOptions options, const Progress& progress)
{
    checkExportPipeline(component, folder);
    const FolderContents rest = restOfPipeline(component, folder, progress);

    std::error_code ignored;
    const auto copied = fs::exists(folder / kPipelineIndex, ignored) ? openCheckpoint(component) : nullptr;
    options.copied = copied.get();
    const bool isNew = fs::create_directory(folder, ignored);
    const auto undo = [&] { return isNew && fs::remove(folder, ignored); };
    ExportSummary summary;
    try {
        summary = exportFolder(tree, plan, folder / component.filename(), options, progress);
    } catch (const Error&) {
        undo();
        throw;
    }
    if (!summary.written) {
        undo();
        return summary;
    }

    for (const SideFile& file : rest.files)
        summary.fileBytes += copyUnlessThere(file, folder, progress);
    copyUnlessThere(pipelineIndexOf(component.parent_path()), folder, progress); // last, since it makes the folder load
    for (std::string& name : summary.leftOut) {
        if (fs::exists(fs::symlink_status(component / name, ignored)))
            name = component.filename() / name;
    }
    if (!fs::equivalent(component.parent_path(), folder, ignored))
        summary.leaveOut(rest.leftOut);
    summary.notes.insert(summary.notes.end(), rest.notes.begin(), rest.notes.end());
    return summary;
}

} // namespace halfwise
