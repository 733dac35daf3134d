#include "app/cli/Terminal.h"

#include "core/base/Text.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace halfwise {
namespace {

std::size_t characterCount(std::string_view text)
{
    return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; }));
}

/// The first signal asks the work to stop, which removes half-written files. A second one ends the program.
std::stop_token stopOnSignals()
{
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGINT, SIGTERM})
        sigaddset(&signals, signal);
    if (struct sigaction hangUp = {}; ::sigaction(SIGHUP, nullptr, &hangUp) == 0 && hangUp.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP); // a terminal that closes, unless nohup is in use
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::stop_source source;
    std::thread([signals, source]() mutable {
        int received = 0;
        sigwait(&signals, &received);
        source.request_stop();
        sigwait(&signals, &received);
        std::_Exit(static_cast<int>(Error::Kind::Cancelled));
    }).detach();
    return source.get_token();
}

} // namespace

Table::Table(std::string alignment, std::vector<std::string> heading) : m_alignment(std::move(alignment))
{
    add(std::move(heading));
}

void Table::add(std::vector<std::string> row)
{
    std::transform(row.begin(), row.end(), row.begin(), printable);
    row.resize(m_alignment.size());
    m_rows.push_back(std::move(row));
}

void Table::print() const
{
    std::vector<std::size_t> widths(m_alignment.size());
    for (const auto& row : m_rows) {
        for (std::size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], characterCount(row[column]));
    }
    for (const auto& row : m_rows) {
        std::string line;
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths[column] - characterCount(row[column]), ' ');
            line += (m_alignment[column] == 'r' ? padding + row[column] : row[column] + padding) + "  ";
        }
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

void printLines(std::FILE* stream, std::string_view text)
{
    for (std::size_t start = 0; start <= text.size();) {
        const std::size_t end = std::min(text.find('\n', start), text.size());
        fmt::print(stream, "{}\n", printable(text.substr(start, end - start)));
        start = end + 1;
    }
}

ProgressLine::ProgressLine()
{
    m_progress.stop = stopOnSignals();
    if (::isatty(STDERR_FILENO) != 0)
        m_progress.listener = [this](double fraction, const std::string& stage) { show(fraction, stage); };
}

void ProgressLine::clear()
{
    if (!std::exchange(m_shown, {}).empty())
        std::fputs("\r\x1b[K", stderr);
}

void ProgressLine::show(double fraction, const std::string& stage)
{
    constexpr std::size_t kBarWidth = 20;
    constexpr std::size_t kLongestStage = 50; // the line must not wrap, or it cannot be rewritten
    std::string line = printable(firstLineOf(stage)).substr(0, kLongestStage);
    if (fraction >= 0)
        line = fmt::format("[{:<{}}] {:3.0f}% {}",
                           std::string(static_cast<std::size_t>(std::min(fraction, 1.0) * kBarWidth), '#'), kBarWidth,
                           fraction * 100, line);
    if (line != m_shown)
        fmt::print(stderr, "\r{}\x1b[K\r", line);
    m_shown = line;
}

} // namespace halfwise
