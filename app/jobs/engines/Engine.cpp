#include "app/jobs/engines/Engine.h"

#include "app/jobs/engines/LocalEngine.h"
#include "app/jobs/engines/RemoteEngine.h"
#include "app/protocol/Link.h"
#include "app/protocol/Requests.h"
#include "app/sources/RemoteModel.h"
#include "core/base/AtomicFile.h"

namespace halfwise {
namespace {

EngineInput inputFor(const Model& model, const Plan& plan)
{
    return {std::filesystem::absolute(model.file), plan, model.source.has_value()};
}

} // namespace

RunReport Engine::run(const Model& model, const Plan& plan, RunOptions options, const Progress& progress,
                      const PreviewListener& listener)
{
    options.preview = listener != nullptr;
    if (!options.saveOutputs.empty())
        options.saveOutputs = std::filesystem::absolute(options.saveOutputs);
    const auto onPart = [&](const Json& part) { listener(part.get<RunReport>()); };
    const Json answer = askAbout(model, makeRequest("run", inputFor(model, plan), options), progress, onPart);
    return answer.get<RunReport>();
}

bool Engine::train(const Model& model, const Plan& plan, const TrainOptions& options, const Progress& progress,
                   const StepListener& listener)
{
    const Json answer =
        askAbout(model, makeRequest("train", inputFor(model, plan), options), progress, [&](const Json& part) {
            try {
                auto step = part.get<TrainingStep>();
                listener(step);
            } catch (const std::exception& error) { // only a system failure ends the engine, which is still training
                throw systemFailure("{}", error.what());
            }
        });
    return !answer.contains("needs_live_model");
}

std::string Engine::fetchRecord(const std::string& path, const std::string& stamp, const std::string& watcher,
                                const std::filesystem::path& destination, const Progress& progress)
{
    AtomicFile copy(destination);
    copy.makePrivate();
    const Json answer =
        ask({{"type", "fetch_record"},
             {"path", path},
             {"stamp", stamp},
             {"watcher", watcher},
             {"client", ClientFolders::own()}},
            progress, [&](const Json& part) { copy.write(fromHex(part.at("file_bytes").get<std::string>())); });
    if (answer != stamp)
        copy.commit();
    return answer;
}

SearchReport Engine::search(const Model& model, const Plan& start, const SearchOptions& options,
                            const Progress& progress, const CandidateListener& listener)
{
    const Json answer =
        askAbout(model, makeRequest("search", inputFor(model, start), options), progress, [&](const Json& part) {
            if (listener)
                listener(part.get<Candidate>());
        });
    return answer.get<SearchReport>();
}

CheckReport Engine::check(const Model& model, const Plan& plan, const CheckOptions& options, const Progress& progress)
{
    return askAbout(model, makeRequest("check", inputFor(model, plan), options), progress, {}).get<CheckReport>();
}

Plan Engine::calibrate(const Model& model, const Plan& plan, const RunSettings& settings, const Progress& progress)
{
    const auto answer =
        askAbout(model, makeRequest("calibrate", inputFor(model, plan.forwardPart()), settings), progress, {})
            .get<Plan>();
    Plan calibrated = plan;
    calibrated.calibration = answer.calibration;
    calibrated.codes = answer.codes;
    return calibrated;
}

HarmReport Engine::compareFormats(const Model& model, const Plan& plan, const HarmOptions& options,
                                  const Progress& progress)
{
    return askAbout(model, makeRequest("formats", inputFor(model, plan), options), progress, {}).get<HarmReport>();
}

std::string Engine::resolveDevice(const std::string& device, const Progress& progress)
{
    return device == "cpu" ? device : ask({{"type", "device"}, {"device", device}}, progress, {}).get<std::string>();
}

EngineInfo Engine::describe(const Progress& progress)
{
    return ask(makeRequest("describe"), progress, {}).get<EngineInfo>();
}

ChildProcess& Engine::process(const Progress& progress)
{
    if (!m_process || !m_process->isRunning()) {
        m_process.reset();
        m_process = start(progress);
    }
    return *m_process;
}

void Engine::releaseGpus(const Progress& progress)
{
    if (m_mayHoldGpuMemory && m_process && m_process->isRunning())
        ask(makeRequest("release"), progress, {});
    m_mayHoldGpuMemory = false;
}

Json Engine::ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    ChildProcess& engine = process(progress);
    m_mayHoldGpuMemory = true;
    try {
        return engine.ask(request, progress, onPart);
    } catch (const Error& error) {
        if (error.kind() == Error::Kind::System) // a CUDA error, for one, leaves the process unusable
            m_process.reset();
        throw;
    }
}

Engine& Engines::at(const std::string& command)
{
    if (command.empty()) {
        if (!m_local)
            m_local = std::make_unique<LocalEngine>();
        return *m_local;
    }
    if (std::exchange(m_remoteCommand, command) != command)
        m_remote = std::make_unique<RemoteEngine>(command, m_fetchesTraces);
    return *m_remote;
}

} // namespace halfwise
