#pragma once

#include "app/jobs/Job.h"
#include "core/report/record/Record.h"

namespace halfwise {

/// An opened record. That of a watched program is replaced again and again while the program runs.
struct OpenRecord {
    std::shared_ptr<Record> record;
    std::optional<TrainingReport> training;
    std::string path;   ///< As the user named it.
    std::string engine; ///< The command of the engine whose machine has the file, or empty for this machine.
    std::string stamp;  ///< Tells this version of the file from others.

    bool isGrowing() const { return training && training->outcome.program && training->outcome.program->isRunning; }
};

/// Opens a record on this machine.
OpenRecord openRecord(const std::string& path);
/// Opens a record on an engine's machine, of which a copy travels here.
OpenRecord openRecord(Engines& engines, const std::string& engine, const std::string& path, const Progress& progress);
/// Opens a growing record again. Returns nothing if it has not changed.
std::optional<OpenRecord> reopenRecord(Engines& engines, const OpenRecord& earlier, const Progress& progress);

/// Returns the snapshot of a record's program: the file that it names, or else its namesake beside the record, if the
/// two have been moved. Throws if it is missing. A record cannot name anything but a capture.
std::filesystem::path snapshotFile(const OpenRecord& opened, const WatchedProgram& program);

/// Returns what tells the present version of a record from others. It also changes when `watcher` ends.
std::string recordStamp(const std::filesystem::path& path, const std::string& watcher);

} // namespace halfwise
