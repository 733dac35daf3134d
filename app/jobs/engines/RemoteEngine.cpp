#include "app/jobs/engines/RemoteEngine.h"

#include "app/process/RemoteLink.h"
#include "app/protocol/Requests.h"
#include "app/sources/RemoteModel.h"

namespace halfwise {

std::unique_ptr<ChildProcess> RemoteEngine::start(const Progress& progress)
{
    auto link = std::make_unique<RemoteLink>(m_command, progress);
    m_host = link->host();
    if (progress.listener) // `report` would throw on a cancellation, and lose the connection
        progress.listener(-1, "Connected to " + m_host);
    return link;
}

OpenModel RemoteEngine::open(const CaptureRequest& named, bool carriesPlan, const Progress& progress)
{
    const OpenRequest request{named, ClientFolders::own(), carriesPlan};
    const Json answer = ask(makeRequest("open", request), progress, {});
    OpenModel opened = openModelFromJson(answer, {m_command, m_host});
    opened.model.named = named;
    if (m_fetchesTraces && !opened.model.hasWeightsHere())
        fetchTrace(opened.model, progress);
    return opened;
}

void RemoteEngine::fetchTrace(Model& model, const Progress& progress)
{
    try {
        model.server.value().trace = std::make_shared<const Json>(ask(requestAbout("trace", model), progress, {}));
    } catch (const Error& error) {
        progress.throwIfCancelled();
        model.server.value().traceFailure = error.what();
    }
}

OpenModel RemoteEngine::openCaptured(const Model& captured, const Progress& progress)
{
    return open(captured.source.value(), false, progress);
}

void RemoteEngine::warmUp(const Model& model, const Progress& progress)
{
    ask(requestAbout("warm_up", model), progress, {});
}

Json RemoteEngine::askAbout(const Model& model, OrderedJson request, const Progress& progress,
                            const PartListener& onPart)
{
    request.update(requestAbout(request.at("type").get<std::string>(), model));
    return ask(request, progress, onPart);
}

bool RemoteEngine::hasLoss(const Model& model, const Progress& progress)
{
    return ask(requestAbout("has_loss", model), progress, {}).get<bool>();
}

Json RemoteEngine::askLiveModel(const Model& model, const OrderedJson& job, const Progress& progress,
                                const PartListener& onPart)
{
    return askAbout(model, {{"type", "live_model"}, {"job", job}, {"client", ClientFolders::own()}}, progress, onPart);
}

Json RemoteEngine::askPython(const OrderedJson& request, const Progress& progress)
{
    return ask({{"type", "python"}, {"job", request}}, progress, {});
}

} // namespace halfwise
