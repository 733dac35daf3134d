#include "app/client/Capture.h"

#include "app/client/CaptureCache.h"
#include "app/client/Examples.h"
#include "app/client/Interpreters.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

bool isPythonSource(const std::string& source)
{
    return source.ends_with(".py") || source.find(".py:") != std::string::npos;
}

/// "name" or "owner/name", unless it is more likely a mistyped path.
bool looksLikeHubId(const std::string& text)
{
    static const std::set<std::string> checkpointExtensions{".pt2", ".safetensors", ".pt",    ".pth", ".bin", ".ckpt",
                                                            ".h5",  ".hdf5",        ".keras", ".npz", ".json"};
    const auto slashes = std::count(text.begin(), text.end(), '/');
    std::error_code ignored;
    return !text.empty() && text[0] != '.' && text[0] != '/' && slashes <= 1 &&
           std::count_if(text.begin(), text.end(), isIdCharacter) + slashes == std::ssize(text) &&
           !checkpointExtensions.contains(lowerCase(fs::path(text).extension().string())) &&
           !fs::exists(text.substr(0, text.find('/')), ignored);
}

/// Refuses what Python would refuse only after it has loaded the model, and puts an example's source in its name's
/// place.
CaptureRequest checked(CaptureRequest request, const Progress& progress)
{
    for (const auto& [path, option] :
         {std::pair{&request.data, "--data"}, {&request.inputs, "--inputs"}, {&request.weights, "--weights"}}) {
        if (std::error_code ignored; !path->empty() && !fs::exists(*path, ignored))
            throw badInput("{} does not exist. Check the path after {}.", *path, option);
    }
    if (!request.data.empty() && !request.inputs.empty())
        throw badInput("--data and --inputs both replace the built-in samples. Give one of them.");
    if (!request.weightsSet.empty() && request.weights.empty() && !isPythonSource(request.source))
        throw badInput("--weights-set picks one set from a checkpoint. Name that checkpoint with --weights.");
    request = withinPipeline(std::move(request));
    request.python = interpreterAt(request.python);
    if (const std::optional<Example> example = exampleNamed(request.source))
        request.source = example->source;
    std::error_code ignored;
    if (fs::is_directory(request.source, ignored))
        request.source = snapshotOf(request.source);
    if (!request.weights.empty())
        request.weights = weightsForPython(request.weights, progress);
    else if (fs::is_directory(request.source, ignored))
        openCheckpoint(request.source);
    return request;
}

/// Returns the checkpoint that a Python source loaded. Unless `isComplete`, further traces are made on demand.
std::string capture(const CaptureRequest& request, const fs::path& output, bool isComplete, bool linksWeights,
                    const Progress& progress)
{
    OrderedJson job = request.job("capture", output);
    job["complete"] = isComplete;
    job["link_weights"] = linksWeights;
    return askPython(job, progress).at("weights");
}

fs::path withOtherValues(const CaptureRequest& request, const Progress& progress)
{
    if (!openCheckpoint(request.source)->hasGraph)
        throw badInput("{} holds weights but no forward pass, so --weights and --inputs do not apply. Name the model's "
                       "source or its capture.",
                       request.source);
    fs::path cached = cachePath(request, false);
    if (!reuseCapture(cached)) {
        trimCaptures(cached.parent_path());
        askPython(request.job("rebind", cached), progress);
    }
    return cached;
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
    const bool isFoldersOwn =
        file.filename() == weightsIn(place).filename() || file.extension() == ".json" || isShard(file);
    if (folder.weights.empty() && !isFoldersOwn)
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

    capture(checked(request, progress), output, true, linksWeights, progress);
}

Model locateModel(const CaptureRequest& given, const Progress& progress)
{
    const CaptureRequest request = checked(given, progress);
    if (!isSource(request.source)) {
        if (!request.data.empty())
            throw badInput(
                "{} has no tokenizer or processor, so --data does not apply. Give it when capturing, or give "
                "arrays with --inputs.",
                request.source);
        const bool asItIs = request.inputs.empty() && request.weights.empty();
        return {asItIs ? fs::path(request.source) : withOtherValues(request, progress), {}, given.weights};
    }

    const fs::path cached = cachePath(request, isPythonSource(given.source));
    std::string named;
    if (isPythonSource(given.source) || !reuseCapture(cached)) {
        trimCaptures(cached.parent_path());
        removeSupplements(cached);
        named = capture(request, cached, false, true, progress);
    }
    return {cached, request, request.weights.empty() ? named : given.weights};
}

fs::path supplementPath(const Model& model, const std::string& key)
{
    return fs::path(model.file).replace_extension(fmt::format(".{:016x}.traces", std::hash<std::string>()(key)));
}

} // namespace halfwise
