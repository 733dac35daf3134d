#include "app/process/ForegroundProcess.h"

#include "core/base/Error.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <functional>
#include <thread>

namespace halfwise {
namespace {

sigset_t setOf(std::initializer_list<int> signals)
{
    sigset_t set;
    sigemptyset(&set);
    for (const int signal : signals)
        sigaddset(&set, signal);
    return set;
}

std::vector<char*> pointersTo(const std::vector<std::string>& texts)
{
    std::vector<char*> pointers;
    pointers.reserve(texts.size() + 1);
    for (const std::string& text : texts)
        pointers.push_back(const_cast<char*>(text.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

/// Starts a program from the PATH with these signals blocked, and with none of those ignored that Halfwise ignores.
/// Returns 0, or the number of the error.
int spawn(pid_t& process, const std::vector<std::string>& command, char* const* environment, const sigset_t& blocked,
          short flags, const std::function<void(posix_spawn_file_actions_t*)>& redirect)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    redirect(&actions);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    const sigset_t ignored = setOf({SIGPIPE, SIGXFSZ});
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, static_cast<short>(flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));
    const int failure =
        ::posix_spawnp(&process, command.at(0).c_str(), &actions, &attributes, pointersTo(command).data(), environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

} // namespace

ForegroundProcess::ForegroundProcess(const std::vector<std::string>& command,
                                     const std::map<std::string, std::string>& environment, bool printsToStderr)
{
    std::vector<std::string> variables;
    for (char** entry = environ; *entry; ++entry) {
        if (!environment.contains(std::string(*entry, std::strcspn(*entry, "="))))
            variables.emplace_back(*entry);
    }
    for (const auto& [name, value] : environment)
        variables.push_back(fmt::format("{}={}", name, value));

    std::signal(SIGCHLD, SIG_DFL); // if it were ignored, the exit status would be lost
    const sigset_t handled = setOf({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU});
    pthread_sigmask(SIG_BLOCK, &handled, &m_earlierMask);
    m_signals = ::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    const int failure = m_signals < 0
                            ? errno
                            : spawn(m_process, command, pointersTo(variables).data(), m_earlierMask, 0,
                                    [&](posix_spawn_file_actions_t* actions) {
                                        if (printsToStderr)
                                            posix_spawn_file_actions_adddup2(actions, STDERR_FILENO, STDOUT_FILENO);
                                    });
    if (failure == 0) {
        replaceWitness();
        return;
    }
    ::close(m_signals);
    pthread_sigmask(SIG_SETMASK, &m_earlierMask, nullptr);
    throw badInput(
        "{} cannot be started: {}. Write the command as you would in a shell, as in 'halfwise watch -- python "
        "train.py'.",
        command[0], std::strerror(failure));
}

ForegroundProcess::~ForegroundProcess()
{
    handleSignals();
    endWitness();
    ::close(m_signals);
    pthread_sigmask(SIG_SETMASK, &m_earlierMask, nullptr);
}

void ForegroundProcess::replaceWitness()
{
    sigset_t all;
    sigfillset(&all);
    pid_t next = -1;
    std::array<int, 2> ends{-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) == 0)
        spawn(next, {"cat"}, environ, all, 0, [&](posix_spawn_file_actions_t* actions) {
            posix_spawn_file_actions_adddup2(actions, ends[0], STDIN_FILENO);
            posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
            posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
        });
    ::close(ends[0]);
    std::ifstream status(fmt::format("/proc/{}/status", m_witness));
    for (std::string word; status >> word;) {
        if (std::uint64_t pending = 0; word == "ShdPnd:" && status >> std::hex >> pending)
            m_witnessed |= pending;
    }
    endWitness();
    m_witness = next;
    m_witnessInput = ends[1];
}

void ForegroundProcess::endWitness()
{
    ::close(m_witnessInput);
    if (m_witness > 0 && ::kill(m_witness, SIGKILL) == 0)
        ::waitpid(m_witness, nullptr, 0);
}

bool ForegroundProcess::handleSignals()
{
    bool isInterrupted = false;
    for (signalfd_siginfo received{}; ::read(m_signals, &received, sizeof received) == sizeof received;) {
        if (received.ssi_signo == SIGCHLD)
            continue;
        isInterrupted = m_waitStatus.has_value();
        if (isInterrupted)
            continue;
        std::this_thread::sleep_for(std::chrono::milliseconds(20)); // a supervisor signals one process after another
        replaceWitness();
        const std::uint64_t bit = std::uint64_t{1} << (received.ssi_signo - 1);
        const bool hasReachedProgram = (m_witnessed & bit) != 0 && ::getpgid(m_process) == ::getpgrp();
        m_witnessed &= ~bit;
        if (!hasReachedProgram && static_cast<pid_t>(received.ssi_pid) != m_process)
            ::kill(m_process, static_cast<int>(received.ssi_signo));
    }
    if (int status = 0; !m_waitStatus && ::waitpid(m_process, &status, WNOHANG) == m_process)
        m_waitStatus = status;
    return isInterrupted;
}

std::optional<int> ForegroundProcess::exitStatus() const
{
    if (!m_waitStatus)
        return std::nullopt;
    return WIFSIGNALED(*m_waitStatus) ? 128 + WTERMSIG(*m_waitStatus) : WEXITSTATUS(*m_waitStatus);
}

std::string ForegroundProcess::fatalSignal() const
{
    if (!m_waitStatus || !WIFSIGNALED(*m_waitStatus))
        return {};
    const char* name = ::sigabbrev_np(WTERMSIG(*m_waitStatus));
    return name ? fmt::format("SIG{}", name) : fmt::format("signal {}", WTERMSIG(*m_waitStatus));
}

void startDetached(const std::vector<std::string>& command)
{
    pid_t process = -1;
    const int failure =
        spawn(process, command, environ, setOf({}), POSIX_SPAWN_SETSID, [](posix_spawn_file_actions_t* actions) {
            for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
                posix_spawn_file_actions_addopen(actions, stream, "/dev/null", O_RDWR, 0);
        });
    if (failure != 0)
        throw systemFailure("{} cannot be started: {}.", command[0], std::strerror(failure));
}

} // namespace halfwise
