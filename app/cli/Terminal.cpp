#include "app/cli/Terminal.h"

#include "core/base/Text.h"
#include "core/numeric/DType.h"
#include "core/plan/Precision.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstring>
#include <cwchar>
#include <thread>

namespace halfwise {
namespace {

/// Returns the width in a terminal's cells, of which a Chinese character takes two and an accent none.
std::size_t widthOf(const std::string& text)
{
    static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = ::uselocale(unicode);
    std::wstring wide(text.size(), L'\0');
    const std::size_t count = std::mbstowcs(wide.data(), text.c_str(), wide.size());
    const int cells = count <= wide.size() ? ::wcswidth(wide.c_str(), count) : -1;
    ::uselocale(before);
    return cells >= 0 ? static_cast<std::size_t>(cells) : text.size();
}

bool showsColor(std::FILE* stream)
{
    const char* refusal = std::getenv("NO_COLOR");
    const char* kind = std::getenv("TERM");
    return ::isatty(::fileno(stream)) != 0 && (!refusal || *refusal == '\0') && kind &&
           std::string_view(kind) != "dumb";
}

std::string painted(const std::string& text, std::string_view code)
{
    return code.empty() || text.empty() ? text : fmt::format("\x1b[{}m{}\x1b[0m", code, text);
}

std::string_view codeOf(Tone tone)
{
    constexpr std::array<std::string_view, 5> codes{"", "1", "32", "33", "31"};
    return codes.at(static_cast<std::size_t>(tone));
}

/// A dtype has the hue that it has in the window.
std::string codeOf(std::string_view cell, Tone tone)
{
    const std::optional<Precision> precision = Precision::named(cell);
    const std::optional<LaneStyle> lane = precision ? laneOf(*precision) : std::nullopt;
    return lane ? fmt::format("38;5;{}", lane->terminalColor) : std::string(codeOf(tone));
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
    add(std::move(heading), Tone::Strong);
}

void Table::add(std::vector<std::string> row, Tone tone)
{
    m_tones.push_back(tone);
    std::transform(row.begin(), row.end(), row.begin(), [](const std::string& cell) { return printable(cell); });
    row.resize(m_alignment.size());
    m_rows.push_back(std::move(row));
}

void Table::print() const
{
    std::vector<std::size_t> widths(m_alignment.size());
    for (const auto& row : m_rows) {
        for (std::size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], widthOf(row[column]));
    }
    const bool colors = showsColor(stdout);
    for (std::size_t index = 0; index < m_rows.size(); ++index) {
        const std::vector<std::string>& row = m_rows[index];
        std::string line;
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string padding(widths[column] - widthOf(row[column]), ' ');
            const std::string cell = painted(row[column], colors ? codeOf(row[column], m_tones[index]) : "");
            line += (m_alignment[column] == 'r' ? padding + cell : cell + padding) + "  ";
        }
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

void printLines(std::FILE* stream, std::string_view text, Tone tone)
{
    const std::string_view code = showsColor(stream) ? codeOf(tone) : "";
    const std::size_t firstLine = text.find_first_not_of('\n');
    for (std::size_t start = 0; start <= text.size();) {
        const std::size_t end = std::min(text.find('\n', start), text.size());
        const std::string line = printable(text.substr(start, end - start));
        const bool indents = start > firstLine && !line.empty() && !line.starts_with(' ');
        fmt::print(stream, "{}{}\n", indents ? "  " : "", painted(line, code));
        start = end + 1;
    }
}

void guardStandardStreams()
{
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(descriptor, F_GETFD) < 0)
            ::open("/dev/null", O_RDONLY); // it takes the lowest free descriptor, and writing to it still fails
    }
}

void flushStandardOutput()
{
    if (std::ferror(stdout) != 0) // the stream has dropped what failed, and another write gives the cause again
        std::fputc('\n', stdout);
    const bool isFlushed = std::fflush(stdout) == 0;
    const int cause = isFlushed ? EIO : errno;
    if (!isFlushed || std::ferror(stdout) != 0)
        throw systemFailure("Standard output could not be written: {}. What it holds is incomplete, so {}",
                            std::strerror(cause),
                            cause == EPIPE ? "let the program that reads it run to the end."
                                           : "check where it leads, and run the command again.");
}

ProgressLine::ProgressLine(Signals signals)
{
    if (signals == Signals::Stop)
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
    std::string line = validUtf8(printable(firstLineOf(stage)).substr(0, kLongestStage));
    if (fraction >= 0)
        line = fmt::format("[{:<{}}] {:3.0f}% {}",
                           std::string(static_cast<std::size_t>(std::min(fraction, 1.0) * kBarWidth), '#'), kBarWidth,
                           fraction * 100, line);
    if (line != m_shown)
        fmt::print(stderr, "\r{}\x1b[K\r", line);
    m_shown = line;
}

} // namespace halfwise
