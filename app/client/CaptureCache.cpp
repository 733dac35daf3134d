#include "app/client/CaptureCache.h"

#include "core/checkpoint/LinkedEntries.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <vector>

namespace halfwise {

bool reuseCapture(const std::filesystem::path& capture)
{
    if (!linksHold(capture))
        return false;
    // The time of access alone, since a new time of change would tell an engine that has it open that it has changed.
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::utimensat(AT_FDCWD, capture.c_str(), times.data(), 0);
    return true;
}

void removeSupplements(const std::filesystem::path& capture)
{
    std::error_code ignored;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(capture.parent_path(), ignored)) {
        if (file.extension() == ".traces" && file.stem().stem() == capture.stem())
            std::filesystem::remove(file, ignored);
    }
}

void trimCaptures(const std::filesystem::path& folder)
{
    constexpr std::int64_t kMostBytes = 10'000'000'000;
    constexpr std::time_t kDay = std::time_t{24} * 60 * 60;
    struct Use {
        std::time_t time;
        std::int64_t bytes;
        std::filesystem::path capture;
    };

    std::vector<Use> uses;
    std::error_code ignored;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, ignored)) {
        if (struct stat status = {}; file.extension() == ".pt2" && ::stat(file.c_str(), &status) == 0)
            uses.push_back({std::max(status.st_atime, status.st_mtime), status.st_size, file});
    }
    std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.time > b.time; });
    std::int64_t total = 0;
    for (const Use& use : uses) {
        total += use.bytes;
        if (total > kMostBytes && std::time(nullptr) - use.time > kDay) {
            std::filesystem::remove(use.capture, ignored);
            removeSupplements(use.capture);
        }
    }
}

} // namespace halfwise
