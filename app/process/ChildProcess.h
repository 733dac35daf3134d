#pragma once

#include "app/protocol/Messages.h"
#include "core/base/Progress.h"

#include <sys/types.h>

#include <chrono>
#include <mutex>

namespace halfwise {

/// Receives each partial result that a child process sends ahead of its final result.
using PartListener = std::function<void(const Json&)>;

/// A child process that answers requests in messages: the engine, or Python. Use it from one thread at a time.
class ChildProcess
{
public:
    /// Starts the command. `role` names the process in error messages, as in "The engine".
    ChildProcess(const std::vector<std::string>& command, std::string role);
    virtual ~ChildProcess();

    ChildProcess(const ChildProcess&) = delete;
    ChildProcess& operator=(const ChildProcess&) = delete;

    /// Sends a message to the child, from any thread, without blocking. `awaitResult` writes what has to wait.
    void send(const OrderedJson& message);
    /// Waits for the child's result and passes its progress on. Throws an Error if the child fails, dies or is
    /// cancelled. `onPart` receives partial results, even after a request to stop.
    Json awaitResult(const Progress& progress, const PartListener& onPart = {});
    /// Sends a request and returns the child's result.
    virtual Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart);

    /// Waits for a child that sends no messages to end, and returns its wait status. A cancellation ends the child.
    int awaitExit(const Progress& progress);

    bool isRunning();

protected:
    using Clock = std::chrono::steady_clock;

    /// How much time and stray output the child is allowed.
    struct Allowances {
        /// How long the child process may take to answer a cancellation before it is terminated.
        Clock::duration toCancel = std::chrono::milliseconds(400);
        Clock::duration toEnd{}; ///< How long the child process may take to exit once its stdin is closed.
        bool preamble = false;   ///< True to treat the child's stdout text between messages as its stderr.
    };

    void allow(const Allowances& allowances) { m_allowances = allowances; }
    /// Returns the last few hundred bytes that the child has written to standard error.
    std::string& diagnostics() { return m_lastDiagnostics; }
    /// A hook that `awaitResult` calls often, with the time since the child's last output. An override may throw.
    virtual void wait(const Progress& /*progress*/, Clock::duration /*silence*/) {}
    /// Returns the error for a child that has ended unexpectedly with this wait status.
    virtual Error explainDeath(int status);
    /// Receives each piece of the child's standard error, and passes it on to this process's.
    virtual void noteDiagnostics(std::string_view text);

private:
    /// Waits briefly for the child's output and reads it. Returns false once the child has closed its output.
    bool pump();
    /// Writes queued messages to the child's stdin until its pipe is full. Returns true if some bytes are left.
    bool flush();
    void forwardDiagnostics();
    void releaseDiagnostics();
    /// Closes the child's input, sends SIGTERM and then SIGKILL as needed, and returns the wait status.
    int terminate();

    std::string m_role;
    Allowances m_allowances;
    pid_t m_process = -1;
    int m_input = -1;
    int m_output = -1;
    int m_diagnostics = -1;
    std::mutex m_sending; ///< Guards `m_input` and `m_unsent`.
    std::string m_unsent;
    MessageReader m_reader;
    Clock::time_point m_lastHeard;
    std::string m_lastDiagnostics;
    /// Standard error from before a local child's first message. It is held back because it may be the launcher's
    /// refusal to start, which becomes the error message and would otherwise be printed twice.
    std::string m_withheld;
    bool m_withholds = true;
};

} // namespace halfwise
