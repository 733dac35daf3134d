#include "app/worker/ModelService.h"

#include "app/process/Installation.h"
#include "app/process/PythonProcess.h"
#include "app/protocol/Requests.h"
#include "app/worker/ServerPaths.h"
#include "core/graph/Graph.h"
#include "core/graph/TraceOutline.h"

namespace halfwise {

std::optional<OrderedJson> ModelService::answer(const Json& request, const Progress& progress,
                                                const PartListener& onPart)
{
    const Json& type = request.at("type");
    if (type == "hello")
        return OrderedJson(Greeting{HALFWISE_VERSION, hostName()});
    if (type == "has_loss")
        return OrderedJson(m_engine.hasLoss(modelIn(request), progress));
    if (type == "trace")
        return traceOutlineOf(Graph::load(modelIn(request).file, progress));
    if (type == "warm_up") {
        m_engine.warmUp(modelIn(request), progress);
        return OrderedJson();
    }
    if (type == "python")
        return OrderedJson(m_engine.askPython(OrderedJson(request.at("job")), progress));
    if (type == "live_model") {
        const OrderedJson job = jobWithServerPaths(request.at("job"), request.at("client").get<ClientFolders>());
        return OrderedJson(m_engine.askLiveModel(modelIn(request), job, progress, onPart));
    }
    if (type != "open")
        return std::nullopt;

    const auto wanted = request.get<OpenRequest>();
    const CaptureRequest named = withinPipeline(withServerPaths(wanted.model, wanted.client));
    const OpenModel opened = m_engine.open(named, wanted.carriesPlan, progress);
    hold(opened.model);
    return openModelToJson(opened);
}

Model ModelService::hold(Model model)
{
    for (const std::string& file : {model.file.string(), model.source ? model.source->weights : ""}) {
        if (!m_held.contains(file))
            m_held[file] = CacheEntry::containing(file);
    }
    if (model.source) {
        auto& [file, python] = m_pythons[model.source->train];
        if (std::exchange(file, model.file) != model.file || model.python)
            python = model.python ? model.python : std::make_shared<PythonProcess>();
        model.python = python;
    }
    return model;
}

} // namespace halfwise
