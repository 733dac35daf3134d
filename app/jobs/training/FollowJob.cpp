#include "app/jobs/training/FollowJob.h"

#include "app/jobs/training/GrowingRecord.h"
#include "app/sources/ScratchFile.h"

namespace halfwise {
namespace {

constexpr std::string_view kGone = " gone";

std::string watcherOf(const OpenRecord& opened)
{
    return opened.isGrowing() ? opened.training->outcome.program->watcher : "";
}

OpenRecord readRecord(const std::filesystem::path& file, OpenRecord opened)
{
    opened.record = std::make_shared<Record>(*openCheckpoint(file));
    opened.training = opened.record->training();
    if (opened.isGrowing() && opened.stamp.ends_with(kGone))
        opened.training->outcome.program->isRunning = false;
    return opened;
}

std::optional<OpenRecord> fetch(Engines& engines, const OpenRecord& earlier, const Progress& progress)
{
    if (earlier.engine.empty()) {
        const std::string stamp = recordStamp(earlier.path, watcherOf(earlier));
        return stamp == earlier.stamp ? std::nullopt
                                      : std::optional(readRecord(earlier.path, {.path = earlier.path, .stamp = stamp}));
    }
    const ScratchFile copy(std::filesystem::path(earlier.path).filename()); // its mapping outlives it
    const std::string stamp =
        engines.at(earlier.engine).fetchRecord(earlier.path, earlier.stamp, watcherOf(earlier), copy.path(), progress);
    if (stamp == earlier.stamp)
        return std::nullopt;
    return readRecord(copy.path(), {.path = earlier.path, .engine = earlier.engine, .stamp = stamp});
}

} // namespace

std::string recordStamp(const std::filesystem::path& path, const std::string& watcher)
{
    // A watcher that has gone by now has written its last version before the file is looked at.
    const bool hasGone = hasWatcherGone(watcher);
    const FileStamp stamp = FileStamp::of(path).value_or(FileStamp());
    return fmt::format("{} {} {}{}", stamp.inode, stamp.size, stamp.modifiedNanoseconds, hasGone ? kGone : "");
}

std::filesystem::path snapshotFile(const OpenRecord& opened, const WatchedProgram& program)
{
    const std::filesystem::path named = program.snapshot;
    if (named.is_absolute() && named.extension() == ".pt2" && program.snapshot.find(".py:") == std::string::npos) {
        for (const std::filesystem::path& file :
             {named, std::filesystem::path(opened.path).replace_filename(named.filename())}) {
            if (std::error_code ignored; !opened.engine.empty() || std::filesystem::is_regular_file(file, ignored))
                return file;
        }
    }
    throw badInput("The snapshot {} is not there, and not beside the record.", program.snapshot);
}

OpenRecord openRecord(const std::string& path)
{
    Engines none;
    return openRecord(none, {}, path, {});
}

OpenRecord openRecord(Engines& engines, const std::string& engine, const std::string& path, const Progress& progress)
{
    const OpenRecord opened = fetch(engines, {.path = path, .engine = engine}, progress).value();
    return opened.isGrowing() ? fetch(engines, opened, progress).value_or(opened) : opened;
}

std::optional<OpenRecord> reopenRecord(Engines& engines, const OpenRecord& earlier, const Progress& progress)
{
    return fetch(engines, earlier, progress);
}

} // namespace halfwise
