#include "app/sources/InputFiles.h"

#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/FolderContents.h"
#include "core/plan/Plan.h"

namespace halfwise {
namespace {

namespace fs = std::filesystem;
using PathSet = std::set<fs::path>;

/// Adds a checkpoint with its shards, or a folder's weights and the files that its model needs, but no saved reports.
void addModelFiles(const fs::path& path, PathSet& files)
{
    std::error_code ignored;
    files.insert(path);
    try {
        if (fs::exists(path, ignored))
            files.merge(filesOf(*openCheckpoint(path)));
    } catch (const Error&) { // whoever opens it says what is wrong
    }
    if (!fs::is_directory(path, ignored))
        return;
    for (const SideFile& file : modelFilesIn(path, {}).files)
        files.insert(path / file.name);
    files.insert({path / kAdapterConfigName, path / kAdapterWeightsName, path / "adapter_model.bin"});
}

/// Adds the files of all parts of a diffusers pipeline, since the other parts make a component's inputs.
void addPipelineFiles(const fs::path& folder, PathSet& files)
{
    std::error_code ignored;
    if (!fs::is_regular_file(folder / kPipelineIndex, ignored))
        return;
    files.insert(folder / kPipelineIndex);
    const std::string index(asText(MappedFile(folder / kPipelineIndex).bytes()));
    for (const fs::path& part : fs::directory_iterator(folder, ignored)) {
        if (index.find('"' + part.filename().string() + '"') != std::string::npos)
            addModelFiles(part, files);
    }
}

void addFilesOf(const CaptureRequest& request, PathSet& files)
{
    std::error_code ignored;
    addModelFiles(request.weights, files);
    const std::string code = request.source.substr(0, request.source.rfind(".py:"));
    if (code != request.source)
        files.insert(code + ".py");
    addModelFiles(request.source, files);
    if (fs::is_directory(request.source, ignored)) {
        addPipelineFiles(request.source, files);
        addPipelineFiles(fs::path(request.source) / "..", files);
    }
}

} // namespace

bool liesInHubCache(const fs::path& path)
{
    std::error_code ignored;
    for (fs::path folder = fs::canonical(fs::absolute(path).parent_path(), ignored); folder.has_relative_path();
         folder = folder.parent_path()) {
        if ((folder.filename() == "snapshots" || folder.filename() == "blobs" || folder.filename() == "refs") &&
            folder.parent_path().filename().string().starts_with("models--"))
            return true;
    }
    return false;
}

void InputFiles::add(const CaptureRequest& request)
{
    add(request.data);
    add(request.inputs);
    m_requests.push_back(request);
}

void InputFiles::add(const Model& model, const Checkpoint& checkpoint)
{
    for (const std::optional<CaptureRequest>& request : {model.named, model.source}) {
        if (request)
            add(*request);
    }
    add(CaptureRequest{.source = model.file, .weights = model.weights});
    m_paths.insert(m_paths.end(), model.readFiles.begin(), model.readFiles.end());
    for (const fs::path& file : checkpoint.file ? filesOf(checkpoint) : PathSet())
        add(file);
}

std::optional<fs::path> InputFiles::find(std::vector<fs::path> paths) const
{
    std::error_code ignored;
    std::erase_if(paths, [&](const fs::path& path) { return !fs::is_regular_file(path, ignored); });
    if (paths.empty())
        return std::nullopt;
    const auto isOutput = [&](const fs::path& file) {
        return std::any_of(paths.begin(), paths.end(), [&](auto& path) { return fs::equivalent(file, path, ignored); });
    };
    PathSet files(m_paths.begin(), m_paths.end());
    for (const CaptureRequest& request : m_requests)
        addFilesOf(request, files);
    for (const fs::path& file : files) {
        if (isOutput(file))
            return file;
    }
    using enum fs::directory_options;
    for (const fs::path& folder : m_paths) {
        for (fs::recursive_directory_iterator file(folder, skip_permission_denied | follow_directory_symlink, ignored);
             file != fs::recursive_directory_iterator(); file.increment(ignored)) {
            constexpr int kDeepest = 8; // links may lead in a circle
            if (file.depth() == kDeepest)
                file.disable_recursion_pending();
            if (isOutput(*file))
                return *file;
        }
    }
    return std::nullopt;
}

void InputFiles::checkOutputs(std::string_view writer, const std::vector<fs::path>& paths) const
{
    if (const std::optional<fs::path> input = find(paths))
        throw badInput("{} would write over {}, which this run reads. Name another file.", writer, input->string());
    for (const fs::path& path : paths) {
        if (std::error_code ignored; fs::exists(path, ignored) && liesInHubCache(path))
            throw badInput("{} would write over {}, which belongs to a model in the Hugging Face cache. Name another "
                           "file.",
                           writer, path.string());
        const AtomicFile canBeWritten(path);
    }
}

bool isPlainPlan(const fs::path& path)
{
    try {
        const Json json = readPlanFile(path);
        return json.contains("halfwise_plan") && !json.contains("halfwise_project");
    } catch (const Error&) {
        return false;
    }
}

} // namespace halfwise
