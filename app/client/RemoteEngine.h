#pragma once

#include "app/client/HelperProcess.h"

#include <thread>

namespace halfwise {

/// An engine at the far end of a user's shell command, such as "ssh HOST halfwise-engine". Both ends send beats, so
/// that each notices a link that hangs.
class RemoteEngine : public HelperProcess
{
public:
    /// Returns once the engine has answered. That has no time limit, since a login or a queue may come first.
    /// Meanwhile the command's last line, which also goes to standard error, is the second line of the stage.
    RemoteEngine(const std::string& command, const Progress& progress);

    /// The outputs that a run is to save are written on this machine.
    Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart) override;
    const std::string& host() const { return m_host; }

private:
    void greet(const Progress& progress);
    Json askForOutputs(OrderedJson request, const Progress& progress, const PartListener& onPart);
    void wait(const Progress& progress, Clock::duration silence) override;
    Error explainDeath(int status) override;

    std::string m_command;
    std::chrono::duration<double> m_timeout;
    std::string m_host; ///< empty until the engine has answered
    std::string m_shownLine;
    std::jthread m_beats;
};

} // namespace halfwise
