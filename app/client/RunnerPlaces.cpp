// The part of Runner that chooses between this machine and a server. ModelService is the other end.

#include "app/client/Runner.h"

#include "app/client/RemoteModel.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"

namespace halfwise {

EngineClient& Runner::engineThrough(const std::string& command)
{
    if (command.empty())
        return m_engine;
    if (command != m_remote.command())
        m_remote = EngineClient(command);
    return m_remote;
}

OpenModel Runner::open(const CaptureRequest& named, const std::string& command, bool carriesPlan,
                       const Progress& progress)
{
    if (command.empty())
        return openToRun(named, carriesPlan, progress);
    std::error_code ignored;
    const char* home = std::getenv("HOME");
    OrderedJson request = named.job("open", {});
    request.update({{"folder", std::filesystem::current_path(ignored).string()},
                    {"home", home ? home : ""},
                    {"carries_plan", carriesPlan}});
    EngineClient& engine = engineThrough(command);
    const Json answer = engine.ask(request, progress);
    OpenModel opened = openModelFromJson(answer, {command, engine.host()});
    opened.model.named = named;
    return opened;
}

OpenModel Runner::captureAgain(const Model& model, bool train, const Progress& progress)
{
    CaptureRequest request = model.source.value();
    request.train = train;
    if (!request.weights.empty()) // the user's own file, and not the cache's copy of what it once held
        request.weights = model.weights;
    OpenModel opened = open(request, model.server ? model.server->command : "", false, progress);
    opened.model.named = model.named;
    return opened;
}

bool Runner::hasLoss(const Model& model, const Progress& progress)
{
    return model.server ? engineFor(model).ask(requestAbout("has_loss", model), progress).get<bool>()
                        : Graph::load(model.file).traces.at(0).loss.has_value();
}

Json Runner::askSource(const Model& model, const OrderedJson& job, const Progress& progress)
{
    return model.server ? engineFor(model).ask({{"type", "python"}, {"job", job}}, progress) : askPython(job, progress);
}

Verification Runner::verifyOnServer(const Model& model, const Plan& plan, const std::string& device,
                                    const Progress& progress)
{
    OrderedJson request = requestAbout("verify", model);
    request.update({{"plan", plan.toJson()}, {"device", device}});
    const Json answer = engineFor(model).ask(request, progress);
    const Json& equal = answer.at("equal");
    return {equal.is_null() ? std::nullopt : std::optional(equal.get<bool>()), answer.at("retraced"),
            answer.at("detail")};
}

} // namespace halfwise
