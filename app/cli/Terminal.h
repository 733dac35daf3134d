#pragma once

#include "core/base/Progress.h"

#include <vector>

namespace halfwise {

/// The colour or weight of printed text. It only shows on a terminal, and not if NO_COLOR is set.
enum class Tone { Plain, Strong, Good, Warning, Bad };

/// A table for the terminal, with columns that line up. Cells are printed as text, whatever characters they hold.
class Table
{
public:
    /// Creates a table with a heading row. `alignment` has an 'l' (left) or an 'r' (right) for each column.
    Table(std::string alignment, std::vector<std::string> heading);

    void add(std::vector<std::string> row, Tone tone = Tone::Plain);
    void print() const;

private:
    std::string m_alignment;
    std::vector<std::vector<std::string>> m_rows;
    std::vector<Tone> m_tones;
};

/// Prints a message with its hidden characters spelled out. Its further lines are indented, so that none can pass for
/// a message of its own.
void printLines(std::FILE* stream, std::string_view text, Tone tone = Tone::Plain);

/// Makes a write to a closed pipe or past the file size limit return an error instead of killing the program. Also
/// keeps newly opened files from taking the descriptor of a closed stdin, stdout or stderr.
void guardStandardStreams();
/// Flushes standard output, and throws if any write to it has failed.
void flushStandardOutput();

/// Shows progress in a status line on standard error, if that is a terminal, and turns Ctrl-C into a request to stop.
class ProgressLine
{
public:
    /// `Untouched` suits a command that goes on to start another program, which must find the signals as they were.
    enum class Signals { Stop, Untouched };

    explicit ProgressLine(Signals signals = Signals::Stop);
    ~ProgressLine() { clear(); }
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;

    const Progress& progress() const { return m_progress; }
    void clear();

private:
    void show(double fraction, const std::string& stage);

    Progress m_progress;
    std::string m_shown;
};

} // namespace halfwise
