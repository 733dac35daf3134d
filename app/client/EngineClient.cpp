#include "app/client/EngineClient.h"

#include "app/client/Installation.h"
#include "app/client/RemoteEngine.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {

RunReport EngineClient::run(const Subject& subject, RunOptions options, const Progress& progress,
                            const PreviewListener& listener)
{
    options.preview = listener != nullptr;
    const auto read = [&](const Json& json) {
        RunReport report = RunReport::fromJson(json);
        report.askedDevice = options.device;
        return report;
    };
    const auto onPart = [&](const Json& part) { listener(read(part)); };
    if (!options.saveOutputs.empty())
        options.saveOutputs = std::filesystem::absolute(options.saveOutputs);
    return read(ask(runRequest(subject, options), progress, onPart));
}

void EngineClient::train(const Subject& subject, const TrainOptions& options, const Progress& progress,
                         const StepListener& listener)
{
    const std::size_t steps = options.recipe.steps;
    std::size_t done = 0;
    ask(trainRequest(subject, options), progress, [&](const Json& part) {
        TrainingStep step;
        try {
            step = TrainingStep::fromJson(part);
            listener(step);
        } catch (const std::exception& error) { // the engine is still at work, and has to go
            throw systemFailure("{}", error.what());
        }
        if (++done; progress.listener)
            progress.listener(static_cast<double>(done) / static_cast<double>(steps),
                              fmt::format("Trained {} of {} steps, loss {}", formatCount(done), formatCount(steps),
                                          formatNumber(step.summary.loss, 4)));
    });
}

SearchReport EngineClient::search(const Subject& subject, const SearchOptions& options, const Progress& progress,
                                  const CandidateListener& listener)
{
    return SearchReport::fromJson(
        ask(searchRequest(subject, options), progress, [&](const Json& part) { listener(Candidate::fromJson(part)); }));
}

CheckReport EngineClient::check(const Subject& subject, const CheckOptions& options, const Progress& progress)
{
    return checkReportFromJson(ask(checkRequest(subject, options), progress));
}

std::string EngineClient::resolveDevice(const std::string& device, const Progress& progress)
{
    return device == "cpu" ? device : ask({{"type", "device"}, {"device", device}}, progress).get<std::string>();
}

EngineInfo EngineClient::describe(const Progress& progress)
{
    return engineInfoFromJson(ask({{"type", "describe"}}, progress));
}

void EngineClient::start(const Progress& progress)
{
    m_engine.reset();
    if (m_command.empty()) {
        progress.report(-1, "Starting the engine");
        m_engine = std::make_unique<HelperProcess>(std::vector{programPath("halfwise-engine").string()}, "The engine");
        return;
    }
    auto remote = std::make_unique<RemoteEngine>(m_command, progress);
    m_host = remote->host();
    m_engine = std::move(remote);
    progress.report(-1, "Connected to " + m_host);
}

Json EngineClient::ask(const OrderedJson& request, const Progress& progress, const HelperProcess::PartListener& onPart)
{
    if (m_direct)
        return m_direct(Json(request), progress);
    if (!m_engine || !m_engine->isRunning())
        start(progress);
    try {
        return m_engine->ask(request, progress, onPart);
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::System) // a CUDA error, for one, leaves the process unusable
            m_engine.reset();
        throw;
    }
}

} // namespace halfwise
