#include "app/jobs/engines/LocalEngine.h"

#include "app/process/Installation.h"
#include "app/process/PythonProcess.h"
#include "app/process/SetUp.h"
#include "app/sources/CaptureCache.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"

namespace halfwise {
namespace {

OrderedJson jobOn(const Model& model, std::string_view type, const std::filesystem::path& output)
{
    OrderedJson job = model.source.value().pythonRequest(type, output);
    job["capture"] = model.file.string();
    return job;
}

} // namespace

Supplement recordModel(const Model& model, const RecordingRequest& request, const Progress& progress)
{
    OrderedJson wanted = request;
    wanted.erase("must_be_new");
    const std::filesystem::path path = supplementPath(model, dumpJson(wanted));
    if (!request.mustBeNew && isIntact(path))
        return {path};
    OrderedJson job = jobOn(model, "record", path);
    job.update(wanted);
    model.python->askAndKeepAlive(job, progress);
    saveChecksum(path);
    trimCache();
    return {path, true};
}

std::unique_ptr<ChildProcess> LocalEngine::start(const Progress& progress)
{
    provide(Part::Engine, progress);
    progress.report(-1, "Starting the engine");
    return std::make_unique<ChildProcess>(std::vector{programPath("halfwise-engine").string()}, "The engine");
}

OpenModel LocalEngine::open(const CaptureRequest& named, bool carriesPlan, const Progress& progress)
{
    releaseGpus(progress);
    if (isSource(named.source)) // the engine loads its libraries while Python loads the model
        process(progress);
    return openToRun(named, carriesPlan, progress);
}

OpenModel LocalEngine::openCaptured(const Model& captured, const Progress& /*progress*/)
{
    return withTree(captured);
}

bool LocalEngine::hasLoss(const Model& model, const Progress& /*progress*/)
{
    return Graph::load(model.file).traces.at(0).loss.has_value();
}

Json LocalEngine::askPython(const OrderedJson& request, const Progress& progress)
{
    releaseGpus(progress);
    return halfwise::askPython(request, progress);
}

Json LocalEngine::askLiveModel(const Model& model, const OrderedJson& job, const Progress& progress,
                               const PartListener& onPart)
{
    releaseGpus(progress);
    OrderedJson request = jobOn(model, {}, model.file.parent_path() / "reference");
    request.update(job);
    for (std::size_t index = 0; index < job.value("metrics", OrderedJson::array()).size(); ++index) {
        if (const std::string metric = job["metrics"][index]; metric.find(".py:") != std::string::npos)
            request["metrics"][index] = std::filesystem::absolute(metric); // the source may change Python's directory
    }
    request["store_bytes"] = readCache().limit / 2; // the other half is left to captures
    Json answer = model.python->askAndKeepAlive(request, progress, onPart);
    trimCache();
    return answer;
}

void LocalEngine::warmUp(const Model& model, const Progress& /*progress*/)
{
    if (!model.source)
        return;
    model.python->warmUp(jobOn(model, "load", {}));
    if (model.source->source.find(".py:") != std::string::npos) // its code is run anew for each capture
        PythonProcess::startSpare(model.source->python);
}

Json LocalEngine::askAbout(const Model& model, OrderedJson request, const Progress& progress,
                           const PartListener& onPart)
{
    return ask(request, progress, [&](const Json& part) {
        if (!part.contains("record")) {
            if (onPart)
                onPart(part);
            return;
        }
        OrderedJson answer{{"type", "answer"}};
        try {
            answer["value"] = recordModel(model, part["record"].get<RecordingRequest>(), progress);
        } catch (const Error& error) { // the engine waits for an answer, and fails in turn
            answer.update({{"status", static_cast<int>(error.kind())}, {"message", error.what()}});
        }
        process(progress).send(answer);
    });
}

} // namespace halfwise
