#include "app/process/ChildProcess.h"

#include "app/process/Installation.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

namespace halfwise {
namespace {

using namespace std::chrono_literals;

constexpr auto kTerminatePatience = 1500ms; // for Python to remove its half-written file
constexpr std::size_t kDiagnosticsKept = 600;

/// Signals a process and its descendants, since ending only a shell would leave its ssh or srun running.
void signalWithDescendants(pid_t process, int signal)
{
    std::vector<pid_t> family{process};
    for (std::size_t index = 0; index < family.size(); ++index) {
        std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", family[index]));
        for (pid_t child = 0; children >> child;)
            family.push_back(child);
    }
    for (const pid_t member : family)
        ::kill(member, signal);
}

} // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command, std::string role) : m_role(std::move(role))
{
    std::signal(SIGPIPE, SIG_IGN); // writing to a dead child must fail, and not end this process

    std::array<std::array<int, 2>, 3> pipes{};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 3; ++stream) {
        auto& ends = pipes.at(static_cast<std::size_t>(stream));
        if (::pipe2(ends.data(), O_CLOEXEC) != 0)
            throw systemFailure("{} cannot be started: {}.", m_role, std::strerror(errno));
        posix_spawn_file_actions_adddup2(&actions, ends[stream == STDIN_FILENO ? 0 : 1], stream);
    }
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (const std::string& word : command)
        words.push_back(const_cast<char*>(word.c_str()));
    words.push_back(nullptr);
    const int failure = ::posix_spawn(&m_process, words[0], &actions, &attributes, words.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);

    m_input = pipes[0][1];
    m_output = pipes[1][0];
    m_diagnostics = pipes[2][0];
    for (const int theirs : {pipes[0][0], pipes[1][1], pipes[2][1]})
        ::close(theirs);
    if (failure != 0) {
        for (const int ours : {m_input, m_output, m_diagnostics})
            ::close(ours);
        throw systemFailure("{} cannot be started: {}: {}. Start Halfwise with ./run, which sets it up.", m_role,
                            command[0], std::strerror(failure));
    }
    for (const int descriptor : {m_input, m_diagnostics})
        ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
}

ChildProcess::~ChildProcess()
{
    terminate();
    ::close(m_output);
    ::close(m_diagnostics);
}

void ChildProcess::send(const OrderedJson& message)
{
    {
        const std::scoped_lock lock(m_sending);
        m_unsent += framed(message);
    }
    flush();
}

bool ChildProcess::flush()
{
    const std::scoped_lock lock(m_sending);
    if (const ssize_t written = m_unsent.empty() ? 0 : ::write(m_input, m_unsent.data(), m_unsent.size()); written >= 0)
        m_unsent.erase(0, static_cast<std::size_t>(written));
    else if (errno != EAGAIN && errno != EINTR) // the child has gone, and awaitResult says why
        m_unsent.clear();
    return !m_unsent.empty();
}

Json ChildProcess::ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    send(request);
    return awaitResult(progress, onPart);
}

Json ChildProcess::awaitResult(const Progress& progress, const PartListener& onPart)
{
    std::optional<Clock::time_point> deadline;
    m_lastHeard = Clock::now();
    while (true) {
        if (m_allowances.preamble)
            noteDiagnostics(m_reader.takePreamble());
        for (Json message; m_reader.take(message);) {
            if (message.at("type") == "progress" && progress.listener)
                progress.listener(message.at("fraction"), message.at("stage"));
            if (message["type"] == "part" && onPart)
                onPart(message.at("value"));
            if (message["type"] != "result" && message["type"] != "error")
                continue;
            progress.throwIfCancelled();
            if (message["type"] == "error")
                throw Error(message.at("status").get<Error::Kind>(), message.at("message"));
            return std::move(message.at("value"));
        }
        if (progress.stop.stop_requested() && !deadline) {
            send({{"type", "cancel"}});
            deadline = Clock::now() + m_allowances.toCancel;
        }
        if (!pump() || (deadline && Clock::now() > *deadline)) {
            const int status = terminate();
            progress.throwIfCancelled();
            forwardDiagnostics();
            const Error death = explainDeath(status);
            if (trimmed(m_withheld) != death.what())
                releaseDiagnostics();
            throw Error(death);
        }
        wait(progress, Clock::now() - m_lastHeard);
    }
}

int ChildProcess::awaitExit(const Progress& progress)
{
    while (!progress.stop.stop_requested() && pump()) {
    }
    // The output closes a moment before the process ends, which must not be taken for a refusal to end.
    m_allowances.toEnd = std::max<Clock::duration>(m_allowances.toEnd, m_allowances.toCancel);
    const int status = terminate();
    progress.throwIfCancelled();
    forwardDiagnostics();
    return status;
}

bool ChildProcess::isRunning()
{
    if (m_process > 0 && ::waitpid(m_process, nullptr, WNOHANG) != 0)
        m_process = -1;
    return m_process > 0;
}

bool ChildProcess::pump()
{
    constexpr int kWaitMilliseconds = 25;
    std::array<pollfd, 3> streams{
        {{m_output, POLLIN, 0}, {m_diagnostics, POLLIN, 0}, {flush() ? m_input : -1, POLLOUT, 0}}};
    ::poll(streams.data(), streams.size(), kWaitMilliseconds);
    forwardDiagnostics();
    if (streams[0].revents == 0)
        return true;
    m_lastHeard = Clock::now();
    const bool isOpen = m_reader.receive(m_output);
    if (isOpen)
        releaseDiagnostics();
    return isOpen;
}

void ChildProcess::forwardDiagnostics()
{
    std::array<char, 4096> piece{};
    for (ssize_t length = 0; (length = ::read(m_diagnostics, piece.data(), piece.size())) > 0;)
        noteDiagnostics({piece.data(), static_cast<std::size_t>(length)});
}

void ChildProcess::noteDiagnostics(std::string_view text)
{
    m_withheld += text;
    if (!m_withholds || m_allowances.preamble || m_withheld.size() > kDiagnosticsKept)
        releaseDiagnostics();
    m_lastDiagnostics += text;
    m_lastDiagnostics.erase(0, m_lastDiagnostics.size() - std::min(m_lastDiagnostics.size(), kDiagnosticsKept));
}

void ChildProcess::releaseDiagnostics()
{
    // A library's warning may quote a name. A carriage return is how a progress bar redraws itself.
    std::fputs(printable(m_withheld, "\n\r\t").c_str(), stderr);
    m_withheld.clear();
    m_withholds = false;
}

int ChildProcess::terminate()
{
    if (const std::scoped_lock lock(m_sending); m_input >= 0)
        ::close(std::exchange(m_input, -1));
    int status = 0;
    bool wasAsked = false;
    for (const auto toAsk = Clock::now() + m_allowances.toEnd;
         m_process > 0 && ::waitpid(m_process, &status, WNOHANG) == 0; std::this_thread::sleep_for(2ms)) {
        if (Clock::now() >= toAsk && !std::exchange(wasAsked, true))
            signalWithDescendants(m_process, SIGTERM);
        else if (Clock::now() > toAsk + kTerminatePatience)
            signalWithDescendants(m_process, SIGKILL);
    }
    m_process = -1;
    return status;
}

Error ChildProcess::explainDeath(int status)
{
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        return systemFailure("{} was killed, most likely for want of memory. Try smaller batches.", m_role);
    const std::string_view lastWords = trimmed(m_lastDiagnostics);
    if (WIFEXITED(status) && WEXITSTATUS(status) == static_cast<int>(Error::Kind::System) && isInstalled() &&
        !lastWords.empty() && lastWords == firstLineOf(lastWords)) // the launcher has found no PyTorch
        return systemFailure("{}", lastWords);
    return systemFailure("{} stopped unexpectedly ({}). 'halfwise doctor' checks the set-up.{}{}", m_role,
                         WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status))
                                             : fmt::format("exit status {}", WEXITSTATUS(status)),
                         lastWords.empty() ? "" : "\n", lastWords.substr(lastWords.rfind('\n') + 1));
}

} // namespace halfwise
