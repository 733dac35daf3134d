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
        progress.throwIfCancelled(), copy.write(piece);
    });
    copy.commit();
    return copy.size();
}

} // namespace

void checkExportPipeline(const fs::path& component, const fs::path& folder)
{
    std::error_code ignored;
    const std::set<fs::path> entries(fs::directory_iterator(folder, ignored), {});
    if (std::none_of(entries.begin(), entries.end(), isExportedFolder)) {
        if (!entries.empty() || fs::is_regular_file(folder, ignored))
            throw badInput("{} exists and is no earlier export of a pipeline, and writing there could replace your "
                           "files. Name a new or an empty folder.",
                           folder.string());
    } else if (entries.contains(folder / kPipelineIndex) &&
               asText(MappedFile(folder / kPipelineIndex).bytes()) !=
                   asText(MappedFile(component.parent_path() / kPipelineIndex).bytes())) {
        throw badInput("{} is an export of another pipeline. Name a new or an empty folder.", folder.string());
    }
}

ExportSummary exportPipeline(const ModuleTree& tree, const Plan& plan, const fs::path& component,
                             const fs::path& folder, FolderOptions options, const Progress& progress)
{
    checkExportPipeline(component, folder);
    const fs::path source = component.parent_path();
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

    const std::string index(asText(MappedFile(source / kPipelineIndex).bytes()));
    std::vector<std::string> copied;
    std::vector<std::string> kept;
    for (const fs::path& part : std::set<fs::path>(fs::directory_iterator(source), {})) {
        const std::string name = part.filename();
        if (part == component || !fs::is_directory(part, ignored) || index.find('"' + name + '"') == std::string::npos)
            continue;
        const bool isConverted = isExportedFolder(folder / name);
        (isConverted ? kept : copied).push_back(name);
        for (const fs::path& file : isConverted ? std::set<fs::path>() : neededIn(part))
            summary.fileBytes += copyUnlessThere(file, folder / name / file.filename(), progress);
    }
    copyUnlessThere(source / kPipelineIndex, folder / kPipelineIndex, progress); // last, since it makes the folder load
    if (!copied.empty())
        summary.notes.push_back(fmt::format("These parts of the pipeline are unchanged: {}.", listing(copied, 8)));
    if (!kept.empty())
        summary.notes.push_back(fmt::format("These stay as an earlier export wrote them: {}.", listing(kept, 8)));
    return summary;
}

} // namespace halfwise
