#include "app/sources/Capture.h"

#include "app/process/Installation.h"
#include "app/process/Interpreters.h"
#include "app/process/PythonProcess.h"
#include "app/process/SetUp.h"
#include "app/sources/CaptureCache.h"
#include "app/sources/Examples.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

bool isPythonSource(const std::string& source)
{
    return source.ends_with(".py") || source.find(".py:") != std::string::npos;
}

/// Returns true for "name" or "owner/name", unless it is more likely a mistyped path.
bool looksLikeHubId(const std::string& text)
{
    const std::string extension = lowerCase(fs::path(text).extension().string());
    const auto slashes = std::count(text.begin(), text.end(), '/');
    std::error_code ignored;
    return !text.empty() && text[0] != '.' && text[0] != '/' && slashes <= 1 &&
           std::count_if(text.begin(), text.end(), isIdCharacter) + slashes == std::ssize(text) &&
           !formatWithExtension(extension) && extension != ".json" &&
           !fs::exists(text.substr(0, text.find('/')), ignored);
}

/// Whether the file is the folder's configuration or a part of its default weights, and not another variant of them.
bool standsForFolder(const fs::path& file, const fs::path& folder)
{
    const fs::path weights = weightsIn(folder);
    const auto isThatFile = [&](const Shard& shard) { return shard.file->path().filename() == file.filename(); };
    if (isShard(file))
        return weights.empty() || std::ranges::any_of(openCheckpoint(folder)->shards, isThatFile);
    return file.filename() == weights.filename() || (file.extension() == ".json" && !isWeightsFile(file));
}

/// Refuses what Python would refuse only after it has loaded the model, and puts an example's source in its name's
/// place. `weights` gets the cache entry of any copy that Python reads in the place of the request's weights.
CaptureRequest checked(CaptureRequest request, CacheEntry::Pointer& weights, const Progress& progress)
{
    checkRevision(request);
    request.checkOptions();
    if (request.data == kExampleText)
        request.data = exampleTextPath();
    const std::string dataPath = namesHubData(request) ? "" : request.data;
    for (const auto& [path, option] :
         {std::pair{dataPath, "--data"}, {request.inputs, "--inputs"}, {request.weights, "--weights"}}) {
        if (std::error_code ignored; !path.empty() && !fs::exists(path, ignored))
            throw badInput("{} does not exist. Check the path after {}.", path, option);
    }
    if (!request.weightsSet.empty() && request.weights.empty() && !isPythonSource(request.source))
        throw badInput("--weights-set picks one set from a checkpoint. Name that checkpoint with --weights.");
    request = withinPipeline(std::move(request));
    request.python = interpreterAt(request.python);
    if (const std::optional<Example> example = exampleNamed(request.source))
        request.source = example->source;
    std::error_code ignored;
    if (fs::is_directory(request.source, ignored))
        request.source = snapshotOf(request.source);
    if (!request.weights.empty()) {
        const CachedFile readable = weightsForPython(request.weights, progress);
        request.weights = readable.path;
        weights = readable.entry;
    } else if (fs::is_directory(request.source, ignored)) {
        openCheckpoint(request.source);
    }
    return request;
}

/// Has Python capture the source, and returns its answer. Unless `isComplete`, further traces are made on demand.
Json capture(PythonProcess& python, const CaptureRequest& request, const fs::path& output, bool isComplete,
             bool linksWeights, const Progress& progress)
{
    OrderedJson job = request.pythonRequest("capture", output);
    job["complete"] = isComplete;
    job["link_weights"] = linksWeights;
    return python.ask(job, progress);
}

CachedFile withOtherValues(const CaptureRequest& request, const Progress& progress)
{
    if (!openCheckpoint(request.source)->hasGraph)
        throw badInput("{} holds weights but no forward pass, so --weights and --inputs do not apply. Name the model's "
                       "source or its capture.",
                       request.source);
    const auto rebind = [&](const fs::path& copy) {
        return askPython(request.pythonRequest("rebind", copy), progress);
    };
    return cachedCapture(request, true, rebind, progress);
}

} // namespace

void Model::requireSource(std::string_view work) const
{
    if (!source)
        throw badInput("{} runs the live model in PyTorch, and a file holds none. Name the model's source: a Hugging "
                       "Face id or folder, timm:NAME or file.py:function.",
                       work);
}

bool isSource(const std::string& model)
{
    std::error_code ignored;
    if (fs::is_regular_file(model, ignored))
        return model.ends_with(".py");
    return model.starts_with("timm:") || model.starts_with("example:") || isPythonSource(model) ||
           fs::is_directory(model, ignored) || looksLikeHubId(model);
}

bool namesHubData(const CaptureRequest& request)
{
    static const std::set<std::string> fileKinds{".txt", ".csv", ".tsv", ".jsonl", ".parquet", ".gz", ".wav", ".png"};
    const std::string id = request.data.substr(0, request.data.find(':'));
    std::error_code ignored;
    return id.find('/') != std::string::npos && looksLikeHubId(id) && !fs::exists(request.data, ignored) &&
           !fileKinds.contains(lowerCase(fs::path(id).extension().string()));
}

void checkRevision(const CaptureRequest& request)
{
    const std::string& source = request.source;
    const std::string& revision = request.revision;
    if (revision.empty())
        return;
    std::error_code ignored;
    const std::string_view kind = source.starts_with("example:")      ? "an example"
                                  : fs::is_directory(source, ignored) ? "a local folder"
                                  : isPythonSource(source)            ? "a Python source"
                                  : fs::exists(source, ignored)       ? "a local file"
                                  : !isSource(source)                 ? "no hub id"
                                                                      : "";
    if (!kind.empty())
        throw badInput("--revision applies to a model on the Hugging Face hub, and {} is {}. Leave the revision out, "
                       "or name the model's hub id.",
                       source, kind);
    // Git allows none of these, and the hub's cache uses the name as a path.
    const auto isBlank = [](unsigned char letter) { return letter <= ' '; };
    if (revision.starts_with('/') || revision.find("..") != std::string::npos ||
        revision.find_first_of("~^:?*[\\") != std::string::npos || std::ranges::any_of(revision, isBlank))
        throw badInput("--revision is '{}', which cannot name a branch, a tag or a commit.", revision);
}

std::optional<CaptureRequest> sourceBeside(const CaptureRequest& request)
{
    const fs::path file = request.source;
    std::error_code ignored;
    const fs::path place = fs::absolute(file, ignored).parent_path();
    if (isSource(request.source) || lowerCase(file.extension().string()) == ".pt2" || !fs::exists(file, ignored) ||
        modelConfigIn(place).empty())
        return std::nullopt;

    CaptureRequest folder = request;
    folder.source = place;
    if (folder.weights.empty() && !standsForFolder(file, place))
        folder.weights = request.source;
    return folder;
}

CaptureRequest withinPipeline(CaptureRequest request)
{
    if (request.component.empty() || looksLikeHubId(request.source))
        return request;
    const fs::path pipeline = snapshotOf(request.source);
    const std::vector<std::string> components = pipelineComponents(pipeline);
    if (components.empty())
        throw badInput("{} is no diffusers pipeline, so --component does not apply.", request.source);
    if (std::count(components.begin(), components.end(), request.component) == 0)
        throw badInput("{} has no component named '{}'. It has: {}.", request.source, request.component,
                       listing(components, 8));
    request.source = pipeline / std::exchange(request.component, {});
    return request;
}

void captureTo(const CaptureRequest& request, const fs::path& output, const Progress& progress, bool linksWeights)
{
    std::error_code ignored;
    if (!isSource(request.source))
        throw badInput("{} {}. A source is a Hugging Face id or folder, timm:NAME or file.py:function.", request.source,
                       fs::exists(request.source, ignored) ? "holds no model code" : "does not exist");
    if (lowerCase(output.extension().string()) != ".pt2")
        throw badInput("A capture is a .pt2 archive, so the name {} must end in .pt2.", output.string());
    if (!fs::is_directory(fs::absolute(output).parent_path(), ignored))
        throw badInput("{} cannot be written: its folder does not exist.", output.string());

    CacheEntry::Pointer weights;
    PythonProcess python;
    capture(python, checked(request, weights, progress), output, true, linksWeights, progress);
}

Model locateModel(const CaptureRequest& given, const Progress& progress)
{
    CacheEntry::Pointer weights;
    const CaptureRequest request = checked(given, weights, progress);
    if (request.source == examplePath())
        provide(Part::Engine, progress);
    if (!isSource(request.source)) {
        if (!request.data.empty())
            throw badInput(
                "{} has no tokenizer or processor, so --data does not apply. Give it when capturing, or give "
                "arrays with --inputs.",
                request.source);
        if (!request.adapter.empty())
            throw badInput("{} is no model's folder or hub id, so --adapter does not apply.", request.source);
        if (request.choosesSamples())
            throw badInput("{} holds the batches that it was captured with. Choose samples when capturing, or name the "
                           "model's source.",
                           request.source);
        const bool asItIs = request.inputs.empty() && request.weights.empty();
        const CachedFile graph = asItIs ? CachedFile{request.source, CacheEntry::containing(request.source)}
                                        : withOtherValues(request, progress);
        return {.file = graph.path, .weights = given.weights, .held = {graph.entry, weights}};
    }

    std::string named; // the checkpoint that a Python source loaded
    std::vector<std::string> readFiles;
    const auto python = std::make_shared<PythonProcess>();
    const auto make = [&](const fs::path& output) {
        const Json answer = capture(*python, request, output, false, true, progress);
        named = answer.at("weights");
        answer.at("read_files").get_to(readFiles);
        return answer;
    };
    const bool isReusable = !isPythonSource(given.source) && !namesHubData(request);
    const CachedFile cached = cachedCapture(request, isReusable, make, progress);
    return {.file = cached.path,
            .source = request,
            .weights = request.weights.empty() ? named : given.weights,
            .held = {cached.entry, weights},
            .readFiles = readFiles,
            .python = python};
}

fs::path supplementPath(const Model& model, const std::string& key)
{
    return fs::path(model.file).replace_extension(fmt::format(".{:016x}.traces", std::hash<std::string>()(key)));
}

} // namespace halfwise
