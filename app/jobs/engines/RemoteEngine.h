#pragma once

#include "app/jobs/engines/Engine.h"

namespace halfwise {

/// An engine that a shell command starts on another machine. It forwards each call to a LocalEngine in that process.
class RemoteEngine : public Engine
{
public:
    RemoteEngine(std::string command, bool fetchesTraces)
        : m_command(std::move(command)), m_fetchesTraces(fetchesTraces)
    {
    }

    std::string host() const override { return m_host; }
    OpenModel open(const CaptureRequest& named, bool carriesPlan, const Progress& progress) override;
    OpenModel openCaptured(const Model& captured, const Progress& progress) override;
    void warmUp(const Model& model, const Progress& progress) override;
    bool hasLoss(const Model& model, const Progress& progress) override;
    Json askPython(const OrderedJson& request, const Progress& progress) override;
    Json askLiveModel(const Model& model, const OrderedJson& job, const Progress& progress,
                      const PartListener& onPart) override;

private:
    std::unique_ptr<ChildProcess> start(const Progress& progress) override;
    Json askAbout(const Model& model, OrderedJson request, const Progress& progress,
                  const PartListener& onPart) override;
    /// Gives a model its `Server::trace`, or the reason why the server cannot read it.
    void fetchTrace(Model& model, const Progress& progress);

    std::string m_command;
    bool m_fetchesTraces;
    std::string m_host;
};

} // namespace halfwise
