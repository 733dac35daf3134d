#include "app/process/SetUpScript.h"

#include "core/base/Text.h"

#include <algorithm>
#include <cstdio>

namespace halfwise {

SetUpScript::SetUpScript(const std::vector<std::string>& command) : ChildProcess(command, "The set-up")
{
    allow({.toEnd = std::chrono::minutes(5)}); // it ends by itself, but lets apt finish first
}

void SetUpScript::run(const Progress& progress)
{
    m_progress = progress;
    show(m_fraction, m_stage);
    if (awaitExit(progress) == 0)
        return;
    if (m_failure.empty())
        throw systemFailure("The set-up stopped unexpectedly. Try again: it goes on where it stopped.");
    throw systemFailure("{}", m_failure);
}

void SetUpScript::noteDiagnostics(std::string_view text)
{
    m_unfinishedLine += text;
    for (std::size_t end = 0; (end = m_unfinishedLine.find('\n')) != std::string::npos;) {
        readLine(std::string_view(m_unfinishedLine).substr(0, end));
        m_unfinishedLine.erase(0, end + 1);
    }
}

void SetUpScript::readLine(std::string_view line)
{
    constexpr std::string_view kProgress = "halfwise-progress ";
    constexpr std::string_view kFailure = "halfwise-failure ";
    if (line.starts_with(kFailure)) {
        m_failure = validUtf8(std::string(trimmed(line.substr(kFailure.size()))));
        return;
    }
    if (line.starts_with(kProgress)) {
        line.remove_prefix(kProgress.size());
        const std::size_t space = std::min(line.find(' '), line.size());
        const double thousandths = parseNumber(std::string(line.substr(0, space))).value_or(-1);
        // Compiling and downloading overlap, and so do their shares.
        m_fraction = thousandths < 0 ? -1 : std::max(m_fraction, thousandths / 1000);
        m_stage = trimmed(line.substr(space));
    } else {
        show(-1, {}); // a terminal's line of progress makes way
        fmt::print(stderr, "{}\n", printable(line, "\t"));
    }
    show(m_fraction, m_stage);
}

void SetUpScript::show(double fraction, const std::string& stage) const
{
    if (m_progress.listener)
        m_progress.listener(fraction, stage);
}

} // namespace halfwise
