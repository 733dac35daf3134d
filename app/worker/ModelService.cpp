#include "app/worker/ModelService.h"

#include "app/protocol/Requests.h"
#include "app/worker/ServerPaths.h"

namespace halfwise {

std::optional<OrderedJson> ModelService::answer(const Json& request, const Progress& progress)
{
    const Json& type = request.at("type");
    const auto model = [&] { return hold(modelInRequest(request)); }; // an earlier connection may have opened it
    const auto plan = [&] { return request.at("plan").get<Plan>(); };
    if (type == "hello")
        return OrderedJson(Greeting{HALFWISE_VERSION, hostName()});
    if (type == "prepare")
        return OrderedJson(m_engine.supplementsFor(model(), plan(), progress));
    if (type == "has_loss")
        return OrderedJson(m_engine.hasLoss(model(), progress));
    if (type == "verify")
        return OrderedJson(m_engine.verify(model(), plan(), request.get<RunSettings>(), progress));
    if (type == "python")
        return OrderedJson(m_engine.askPython(OrderedJson(request.at("job")), progress));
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
    return model;
}

} // namespace halfwise
