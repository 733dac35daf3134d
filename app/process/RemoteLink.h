#pragma once

#include "app/process/ChildProcess.h"

#include <thread>

namespace halfwise {

/// The connection to an engine that a user's shell command starts, such as "ssh HOST halfwise-engine". Both ends send
/// heartbeats, so that each notices a link that hangs.
class RemoteLink : public ChildProcess
{
public:
    /// Starts the command and waits for the engine's greeting, with no time limit, since a login or a queue may come
    /// first. Meanwhile the last line that the command printed is reported as the second line of the progress stage.
    RemoteLink(const std::string& command, const Progress& progress);

    /// Sends a request and returns its result. Outputs that a run is asked to save are written on this machine.
    Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart) override;
    const std::string& host() const { return m_host; }

private:
    void greet(const Progress& progress);
    Json askForOutputs(OrderedJson request, const Progress& progress, const PartListener& onPart);
    void wait(const Progress& progress, Clock::duration silence) override;
    Error explainDeath(int status) override;

    std::string m_command;
    std::chrono::duration<double> m_timeout;
    std::string m_host; ///< The engine's host name, which is empty until the engine has answered.
    std::string m_shownLine;
    std::jthread m_beats;
};

} // namespace halfwise
