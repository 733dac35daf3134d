#pragma once

#include "app/client/HelperProcess.h"
#include "core/report/TrainingReport.h"

#include <memory>

namespace halfwise {

/// Starts halfwise-engine when it is first needed, and again after it has died. Calls block, one at a time.
class EngineClient
{
public:
    /// The engine's own way from a request to its result.
    using Direct = std::function<Json(const Json& request, const Progress&)>;

    /// The engine on this machine.
    EngineClient() = default;
    /// The one that a shell command starts. An empty command stands for the one on this machine.
    explicit EngineClient(std::string command) : m_command(std::move(command)) {}
    /// The one that this process is.
    explicit EngineClient(Direct direct) : m_direct(std::move(direct)) {}

    const std::string& command() const { return m_command; }
    /// The name of a remote engine's machine, once that has answered.
    const std::string& host() const { return m_host; }

    RunReport run(const Subject& subject, RunOptions options, const Progress& progress,
                  const PreviewListener& listener = {});
    void train(const Subject& subject, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);
    SearchReport search(const Subject& subject, const SearchOptions& options, const Progress& progress,
                        const CandidateListener& listener);
    CheckReport check(const Subject& subject, const CheckOptions& options, const Progress& progress);
    /// Such as "cuda:0" for "auto". Throws if there is no such device.
    std::string resolveDevice(const std::string& device, const Progress& progress);
    EngineInfo describe(const Progress& progress);
    /// docs/formats.md lists the requests.
    Json ask(const OrderedJson& request, const Progress& progress, const HelperProcess::PartListener& onPart = {});

private:
    void start(const Progress& progress);

    std::string m_command;
    std::string m_host;
    Direct m_direct;
    std::unique_ptr<HelperProcess> m_engine;
};

} // namespace halfwise
