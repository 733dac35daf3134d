#pragma once

#include "core/report/record/Record.h"
#include "core/watch/StepHistory.h"

#include <chrono>
#include <future>

namespace halfwise {

/// Keeps the record of a watched run on the disk. Each version is a whole file that replaces the last by a rename, so a
/// reader or a kill never meets half of one. Versions are written on another thread, in a small share of the time.
class GrowingRecord
{
public:
    /// One version of the record.
    struct Contents {
        Record::Heading heading;
        TrainingReport report;
        StepHistory::Rows rows;
    };

    /// Throws if the record cannot be written there, and writes nothing.
    explicit GrowingRecord(std::filesystem::path path);

    /// Returns true if the last version has been written, and the pause after it is over or the news `isUrgent`.
    bool isDue(bool isUrgent);
    void startWriting(Contents contents);
    /// Writes a version and waits for it. Throws if that fails.
    void write(const Contents& contents);

private:
    using Clock = std::chrono::steady_clock;

    std::filesystem::path m_path;
    std::future<Clock::duration> m_writing; ///< Gives the pause that the version has earned.
    Clock::time_point m_due;
};

/// Returns the name by which a record knows this process.
std::string watcherName();
/// Returns true if the process with this name is known to have ended.
bool hasWatcherGone(const std::string& name);

} // namespace halfwise
