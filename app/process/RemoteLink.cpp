#include "app/process/RemoteLink.h"

#include "app/protocol/Link.h"
#include "app/protocol/Requests.h"
#include "core/base/AtomicFile.h"
#include "core/base/Text.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

namespace halfwise {
namespace {

constexpr std::chrono::seconds kTimeToHangUp(2);  // so that Slurm counts the job as completed
constexpr std::chrono::seconds kTimeToCancel(10); // a new engine would cost another login, or another wait in the queue
constexpr int kShellSignalBase = 128;

std::chrono::duration<double> linkTimeout()
{
    constexpr double kUsual = 30;
    constexpr double kLongest = 86400;
    const char* text = std::getenv("HALFWISE_ENGINE_TIMEOUT");
    const std::optional<double> seconds = text && *text != '\0' ? parseNumber(text) : kUsual;
    if (!seconds || !(*seconds >= 1 && *seconds <= kLongest))
        throw badInput("HALFWISE_ENGINE_TIMEOUT is '{}'. Give a number of seconds from 1 to {}.", text, kLongest);
    return std::chrono::duration<double>(*seconds);
}

std::string lastLines(std::string_view text, int count)
{
    std::string lines;
    for (text = trimmed(text); count > 0 && !text.empty(); --count) {
        const std::size_t start = text.rfind('\n') + 1;
        lines.insert(0, printable(trimmed(text.substr(start))) + (lines.empty() ? "" : "\n"));
        text = trimmed(text.substr(0, start));
    }
    return validUtf8(lines);
}

/// Returns advice on a command that did not start the engine, or nothing if the command's own output says enough.
std::string_view adviceOnStart(std::string_view words, int status)
{
    constexpr int kNotFound = 127;
    const auto says = [&](std::string_view part) { return words.find(part) != std::string_view::npos; };
    if (says("Host key verification failed"))
        return "Log in once with ssh in a terminal, and check the host's key there.";
    if (says("Permission denied ("))
        return "The login was refused. Check it with ssh in a terminal; ssh-copy-id sets up a key.";
    if ((WIFEXITED(status) && WEXITSTATUS(status) == kNotFound) || says("No such file or directory"))
        return "Check the names in the command, and give the engine's whole path: a server's PATH is often shorter "
               "for a command than at a prompt.";
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        return "The command has to run halfwise-engine and pass on its standard input, which ssh -n and sbatch do not.";
    return {};
}

} // namespace

RemoteLink::RemoteLink(const std::string& command, const Progress& progress)
    : ChildProcess({"/bin/sh", "-c", command}, "The engine"), m_command(command), m_timeout(linkTimeout())
{
    allow({.toCancel = {}, .toEnd = kTimeToHangUp, .preamble = true});
    greet(progress);
    allow({.toCancel = kTimeToCancel, .toEnd = kTimeToHangUp});
    diagnostics().clear();
    m_beats = startBeating(m_timeout, [this](const OrderedJson& beat) { send(beat); });
}

void RemoteLink::greet(const Progress& progress)
{
    progress.report(-1, "Connecting");
    const auto greeting =
        ChildProcess::ask({{"type", "hello"}, {"timeout", m_timeout.count()}}, progress, {}).get<Greeting>();
    if (greeting.version != HALFWISE_VERSION)
        throw systemFailure("'{}' starts the engine of Halfwise {}, and this is Halfwise {}. Build the server's folder "
                            "again with installer/server.",
                            m_command, greeting.version, HALFWISE_VERSION);
    m_host = greeting.host;
}

Json RemoteLink::ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart)
{
    Json result = request.value("save_outputs", "").empty() ? ChildProcess::ask(request, progress, onPart)
                                                            : askForOutputs(request, progress, onPart);
    if (result.contains("halfwise_engine"))
        throw systemFailure("'{}' starts more than one engine. Give srun --ntasks=1.", m_command);
    return result;
}

Json RemoteLink::askForOutputs(OrderedJson request, const Progress& progress, const PartListener& onPart)
{
    AtomicFile file(request["save_outputs"].get<std::string>());
    request["send_outputs"] = true;
    Json result = ChildProcess::ask(request, progress, [&](const Json& part) {
        if (part.contains("file_bytes"))
            file.write(fromHex(part["file_bytes"].get_ref<const std::string&>()));
        else if (onPart)
            onPart(part);
    });
    if (file.size() > 0)
        file.commit();
    return result;
}

void RemoteLink::wait(const Progress& progress, Clock::duration silence)
{
    if (m_host.empty()) {
        const std::string line = lastLines(diagnostics(), 1);
        if (line != std::exchange(m_shownLine, line) && progress.listener)
            progress.listener(-1, "Connecting\n" + line);
    } else if (silence > m_timeout) {
        allow({});
        throw systemFailure("The link to the engine on {} has been silent for {:g} seconds. Run again to reconnect.",
                            m_host, m_timeout.count());
    }
}

Error RemoteLink::explainDeath(int status)
{
    const std::string how =
        WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
    const std::string words = lastLines(diagnostics(), 3);
    const auto paragraph = [](std::string_view text) { return text.empty() ? "" : '\n' + std::string(text); };
    if (m_host.empty())
        return systemFailure("'{}' did not start the engine ({}).{}{}", m_command, how, paragraph(words).c_str(),
                             paragraph(adviceOnStart(words, status)).c_str());
    if (WIFEXITED(status) && WEXITSTATUS(status) == kShellSignalBase + SIGKILL)
        return systemFailure("The engine on {} or its link was killed, perhaps for want of memory. Run again to "
                             "reconnect.{}",
                             m_host, paragraph(words).c_str());
    return systemFailure("The engine on {} was stopped, or the link to it was lost ({}). Run again to reconnect.{}",
                         m_host, how, paragraph(words).c_str());
}

} // namespace halfwise
