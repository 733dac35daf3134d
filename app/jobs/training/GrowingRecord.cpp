#include "app/jobs/training/GrowingRecord.h"

#include "app/process/Installation.h"
#include "core/base/AtomicFile.h"
#include "core/base/Error.h"

#include <unistd.h>

#include <csignal>
#include <ctime>

namespace halfwise {
namespace {

using namespace std::chrono_literals;

/// The pause after a version is this many times the processor time that it took.
constexpr int kPauseFactor = 30;

std::chrono::nanoseconds threadTime()
{
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void save(const std::filesystem::path& path, const GrowingRecord::Contents& contents)
{
    Record record(path, contents.heading);
    record.setWatched(contents.report, contents.rows);
    record.commit();
}

} // namespace

GrowingRecord::GrowingRecord(std::filesystem::path path) : m_path(std::move(path))
{
    Record::checkDestination(m_path);
    const AtomicFile trial(m_path);
}

bool GrowingRecord::isDue(bool isUrgent)
{
    if (m_writing.valid()) {
        if (m_writing.wait_for(0s) != std::future_status::ready)
            return false;
        m_due = Clock::now() + m_writing.get();
    }
    return isUrgent || Clock::now() >= m_due;
}

void GrowingRecord::startWriting(Contents contents)
{
    m_writing =
        std::async(std::launch::async, [path = m_path, contents = std::move(contents)]() mutable -> Clock::duration {
            const Contents own = std::move(contents); // so that rows which have since been merged are freed here
            try {
                save(path, own);
            } catch (const std::exception&) { // the disk may have room again later, and the last version is reported
                return 10s;
            }
            return std::max<Clock::duration>(1s, kPauseFactor * threadTime());
        });
}

void GrowingRecord::write(const Contents& contents)
{
    m_writing = {};
    save(m_path, contents);
}

std::string watcherName()
{
    return fmt::format("{}:{}", hostName(), ::getpid());
}

bool hasWatcherGone(const std::string& name)
{
    const std::string prefix = hostName() + ':';
    const long process = name.starts_with(prefix) ? std::strtol(name.c_str() + prefix.size(), nullptr, 10) : 0;
    return process > 0 && ::kill(static_cast<pid_t>(process), 0) != 0 && errno == ESRCH;
}

} // namespace halfwise
