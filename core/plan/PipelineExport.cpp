#include "core/plan/Export.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/plan/FolderContents.h"

#include <algorithm>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// What loading needs of a component, a tokenizer or a scheduler: no second copy of any weights.
std::set<fs::path> neededIn(const fs::path& folder)
{
    std::error_code ignored;
    std::set<fs::path> files;
    const bool choosesWeights = !weightsIn(folder).empty();
    if (choosesWeights)
        files = filesOf(*openCheckpoint(folder));
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
        if (fs::is_regular_file(path, ignored) && !(choosesWeights && isWeightsFile(path)))
            files.insert(path);
    }
    return files;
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

void throwIfCopyDiffers(const fs::path& source, const fs::path& copy, const fs::path& folder)
{
    if (std::error_code ignored; fs::exists(copy, ignored) && !fs::equivalent(source, copy, ignored) &&
                                 asText(MappedFile(source).bytes()) != asText(MappedFile(copy).bytes()))
        throw badInput("{} is an export of another pipeline: its {} differs. Name a new or an empty folder.",
                       folder.string(), copy.lexically_relative(folder).string());
}

/// Returns its size, or 0 if it was there.
std::uint64_t copyUnlessThere(const fs::path& source, const fs::path& destination, const Progress& progress)
{
    std::error_code ignored;
    if (fs::exists(destination, ignored))
        return 0;
    progress.report(-1, "Copying " + source.parent_path().filename().string());
    fs::create_directories(destination.parent_path(), ignored);
    const auto file = std::make_shared<const MappedFile>(source);
    AtomicFile copy(destination);
    copy.expect(file->bytes().size());
    Storage(SharedBytes{file->bytes(), file}).read([&](Bytes piece) {
        progress.throwIfCancelled();
        copy.write(piece);
    });
    file->throwIfChanged();
    copy.commit();
    return copy.size();
}

} // namespace

void checkExportPipeline(const fs::path& component, const fs::path& folder)
{
    std::error_code ignored;
    const std::vector<fs::path> parts = partsOf(component);
    const auto isConverted = [&](const fs::path& part) { return isExportedFolder(folder / part.filename()); };
    const bool isFree =
        fs::is_directory(folder, ignored) ? fs::is_empty(folder, ignored) : !fs::exists(folder, ignored);
    if (!isFree && std::none_of(parts.begin(), parts.end(), isConverted))
        throw badInput("{} exists and is no earlier export of a pipeline, and writing there could replace your "
                       "files. Name a new or an empty folder.",
                       folder.string());
    throwIfCopyDiffers(component.parent_path() / kPipelineIndex, folder / kPipelineIndex, folder);
}

ExportSummary exportPipeline(const ModuleTree& tree, const Plan& plan, const fs::path& component,
                             const fs::path& folder, FolderOptions options, const Progress& progress)
{
    checkExportPipeline(component, folder);
    const fs::path source = component.parent_path();
    std::vector<fs::path> files;
    std::vector<std::string> copied;
    std::vector<std::string> kept;
    for (const fs::path& part : partsOf(component)) {
        if (part == component)
            continue;
        const bool isConverted = isExportedFolder(folder / part.filename());
        (isConverted ? kept : copied).push_back(part.filename());
        for (const fs::path& file : isConverted ? std::set<fs::path>() : neededIn(part)) {
            progress.throwIfCancelled();
            throwIfCopyDiffers(file, folder / files.emplace_back(part.filename() / file.filename()), folder);
        }
    }

    std::error_code ignored;
    options.replaces = fs::exists(folder / kPipelineIndex, ignored);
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

    for (const fs::path& file : files)
        summary.fileBytes += copyUnlessThere(source / file, folder / file, progress);
    copyUnlessThere(source / kPipelineIndex, folder / kPipelineIndex, progress); // last, since it makes the folder load
    if (!copied.empty())
        summary.notes.push_back(fmt::format("These parts of the pipeline are unchanged: {}.", listing(copied, 8)));
    if (!kept.empty())
        summary.notes.push_back(fmt::format("These stay as an earlier export wrote them: {}.", listing(kept, 8)));
    return summary;
}

} // namespace halfwise
