#pragma once

#include "app/protocol/Messages.h"
#include "core/base/Progress.h"

#include <sys/types.h>

#include <chrono>
#include <mutex>

namespace halfwise {

/// A child process that answers in messages: the engine, or Python. Use one from one thread at a time.
class HelperProcess
{
public:
    using PartListener = std::function<void(const Json&)>;

    /// `role` is such as "The engine", for messages.
    HelperProcess(const std::vector<std::string>& command, std::string role);
    virtual ~HelperProcess();
    HelperProcess(const HelperProcess&) = delete;
    HelperProcess& operator=(const HelperProcess&) = delete;

    /// From any thread. It never waits: what the pipe does not take now goes while a result is awaited.
    void send(const OrderedJson& message);
    /// Passes on progress until the result comes. The helper's own failure, its death and a cancellation are Errors.
    /// `onPart` gets what the helper sends ahead of its result, even after a request to stop.
    Json awaitResult(const Progress& progress, const PartListener& onPart = {});
    /// Sends the request, and awaits its result.
    virtual Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart);
    bool isRunning();

protected:
    using Clock = std::chrono::steady_clock;

    struct Allowances {
        /// For an answer to a cancellation. A single operation may take longer, and is then cut short.
        Clock::duration toCancel = std::chrono::milliseconds(400);
        Clock::duration toEnd{}; ///< by itself, once its input is closed
        bool preamble = false;   ///< text among its messages counts as diagnostics
    };

    void allow(const Allowances& allowances) { m_allowances = allowances; }
    /// The end of what it has written to standard error.
    std::string& diagnostics() { return m_lastDiagnostics; }
    /// Called often while a result is awaited, with the time since the helper's last output. It may throw.
    virtual void wait(const Progress& /*progress*/, Clock::duration /*silence*/) {}
    /// For a helper that has ended with this wait status.
    virtual Error explainDeath(int status);

private:
    /// Waits briefly for output. False once the helper has closed its end.
    bool pump();
    /// Writes what the pipe takes. True if something is left.
    bool flush();
    void forwardDiagnostics();
    void noteDiagnostics(std::string_view text);
    void releaseDiagnostics();
    /// Asks, then insists, and returns the wait status.
    int terminate();

    std::string m_role;
    Allowances m_allowances;
    pid_t m_process = -1;
    int m_input = -1;
    int m_output = -1;
    int m_diagnostics = -1;
    std::mutex m_sending; ///< guards `m_input` and `m_unsent`
    std::string m_unsent;
    MessageReader m_reader;
    Clock::time_point m_lastHeard;
    std::string m_lastDiagnostics;
    /// What a local helper says before its first message may be the launcher's refusal, which becomes the error.
    std::string m_withheld;
    bool m_withholds = true;
};

} // namespace halfwise
