#pragma once

#include "app/protocol/Messages.h"
#include "core/base/Progress.h"

#include <sys/types.h>

namespace halfwise {

/// A child process that answers in messages: the engine, or Python. Use one from one thread at a time.
class HelperProcess
{
public:
    using PartListener = std::function<void(const Json&)>;

    /// `role` is such as "The engine", for messages.
    HelperProcess(const std::vector<std::string>& command, std::string role);
    ~HelperProcess();
    HelperProcess(const HelperProcess&) = delete;
    HelperProcess& operator=(const HelperProcess&) = delete;

    void send(const OrderedJson& message) const;
    /// Passes on progress until the result comes. The helper's own failure, its death and a cancellation are Errors.
    /// `onPart` gets what the helper sends ahead of its result, even after a request to stop.
    Json awaitResult(const Progress& progress, const PartListener& onPart = {});
    bool isRunning();

private:
    /// Waits briefly for output. False once the helper has closed its end.
    bool pump();
    void forwardDiagnostics();
    /// Asks, then insists, and returns the wait status.
    int terminate();
    Error death();

    std::string m_role;
    pid_t m_process = -1;
    int m_input = -1;
    int m_output = -1;
    int m_diagnostics = -1;
    MessageReader m_reader;
    std::string m_lastDiagnostics;
};

} // namespace halfwise
