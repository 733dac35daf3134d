#include "app/worker/ModelService.h"

#include "app/client/RemoteModel.h"
#include "app/client/ScratchFile.h"
#include "app/protocol/Link.h"
#include "app/worker/ServerPaths.h"
#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

Plan planIn(const Json& request)
{
    return Plan::fromJson(request.at("plan"), "The request");
}

} // namespace

std::optional<OrderedJson> ModelService::answer(const Json& request, const Progress& progress)
{
    const Json& type = request.at("type");
    if (type == "hello")
        return OrderedJson{{"halfwise_engine", HALFWISE_VERSION}, {"host", hostName()}};
    if (type == "open")
        return open(request, progress);
    if (request.contains("opened")) // which an earlier connection may have opened
        hold(modelInRequest(request));
    if (type == "prepare")
        return OrderedJson(m_runner.prepare(modelInRequest(request), planIn(request), progress).supplements);
    if (type == "has_loss")
        return OrderedJson(m_runner.hasLoss(modelInRequest(request), progress));
    if (type == "verify")
        return verify(request, progress);
    if (type == "python")
        return OrderedJson(askPython(OrderedJson(request.at("job")), progress));
    if (request.value("send_outputs", false))
        return runAndSendOutputs(request, progress);
    return std::nullopt;
}

OrderedJson ModelService::open(const Json& request, const Progress& progress)
{
    const CaptureRequest named =
        withServerPaths(CaptureRequest::fromJob(request), {request.at("folder"), request.at("home")});
    const OpenModel opened = openToRun(withinPipeline(named), request.at("carries_plan"), progress);
    hold(opened.model);
    return openModelToJson(opened);
}

void ModelService::hold(const Model& model)
{
    for (const std::string& file : {model.file.string(), model.source ? model.source->weights : ""}) {
        if (!m_held.contains(file))
            m_held[file] = CacheEntry::containing(file);
    }
}

OrderedJson ModelService::verify(const Json& request, const Progress& progress)
{
    const Verification outcome =
        m_runner.verify(modelInRequest(request), planIn(request), request.at("device"), progress);
    return {{"equal", outcome.equal ? OrderedJson(*outcome.equal) : OrderedJson()},
            {"retraced", outcome.retraced},
            {"detail", outcome.detail}};
}

OrderedJson ModelService::runAndSendOutputs(Json request, const Progress& progress)
{
    constexpr std::size_t kPieceBytes = 1U << 20U;
    const ScratchFile outputs;
    request.erase("send_outputs");
    request["save_outputs"] = outputs.path().string();
    OrderedJson report = m_engine(request, progress);

    const MappedFile file(outputs.path());
    const std::string_view bytes = asText(file.bytes());
    for (std::size_t sent = 0; sent < bytes.size(); sent += kPieceBytes) {
        progress.report(static_cast<double>(sent) / static_cast<double>(bytes.size()), "Sending the outputs");
        sendMessage(m_output, {{"type", "part"}, {"value", {{"file_bytes", toHex(bytes.substr(sent, kPieceBytes))}}}});
    }
    return report;
}

} // namespace halfwise
