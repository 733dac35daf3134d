#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace halfwise {

/// A user's program that runs as if it had been started directly: with this process's terminal, streams and process
/// group, and with the signals that are sent to this process. Create it before any other thread.
class ForegroundProcess
{
public:
    /// Starts the command, with these changes to the environment. With `printsToStderr`, its standard output goes
    /// there. Throws a bad-input error if it cannot be started.
    ForegroundProcess(const std::vector<std::string>& command, const std::map<std::string, std::string>& environment,
                      bool printsToStderr);
    /// Leaves the program running, if it still is.
    ~ForegroundProcess();
    ForegroundProcess(const ForegroundProcess&) = delete;
    ForegroundProcess& operator=(const ForegroundProcess&) = delete;

    /// Returns a descriptor that is readable when `handleSignals` has work.
    int descriptor() const { return m_signals; }
    /// Passes signals on to the program, and notices its end. Returns true if a signal came after that end.
    bool handleSignals();

    /// Returns the exit status as a shell gives it, once the program has ended.
    std::optional<int> exitStatus() const;
    /// Describes the signal that killed the program, or returns an empty text.
    std::string fatalSignal() const;

private:
    /// Starts another witness, and adds the signals that the last one has been sent to `m_witnessed`.
    void replaceWitness();
    void endWitness();

    pid_t m_process = -1;
    /// An idle child that blocks all signals. One that is pending there has gone to the whole process group, and so has
    /// reached the program by itself.
    pid_t m_witness = -1;
    int m_witnessInput = -1;       ///< The witness ends when this closes.
    std::uint64_t m_witnessed = 0; ///< Bit n - 1 stands for signal n.
    int m_signals = -1;
    sigset_t m_earlierMask{};
    std::optional<int> m_waitStatus;
};

/// Starts a program that outlives this one, with no terminal and no streams.
void startDetached(const std::vector<std::string>& command);

} // namespace halfwise
