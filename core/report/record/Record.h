#pragma once

#include "core/plan/Resolution.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

/// Every measurement of a run or of a training run, in an HDF5 file. docs/records.md describes it.
/// The steps' details stay on the disk, and are read one at a time. Any thread may use it.
class Record
{
public:
    static constexpr int kVersion = 1;

    /// What was run.
    struct Heading {
        std::string model; ///< a name for people
        std::shared_ptr<const ModuleTree> tree;
        Plan plan;
    };

    /// An empty record, which has no name until `commit`. With no destination it lies in the scratch folder.
    Record(const std::filesystem::path& destination, Heading heading);
    /// Throws a bad-input error for any other file, for a damaged one, and for a later version.
    explicit Record(const Checkpoint& file);
    ~Record();

    /// Whether a file that opened as a checkpoint is a record.
    static bool isOne(const Checkpoint& file);

    /// Throws if a record with this name would replace a file that is neither empty nor a record.
    static void checkDestination(const std::filesystem::path& path);

    const Heading& heading() const { return m_heading; }
    /// The file that it was opened from. Null for one that is being written.
    const std::shared_ptr<const MappedFile>& source() const { return m_source; }

    void setRun(const RunReport& report);
    void startTraining(const TrainOptions& options);
    void append(const TrainingStep& step);
    /// Gives it its name. Nothing can be added or read afterwards.
    void commit();
    /// Writes all that it holds so far.
    void copyTo(const std::filesystem::path& destination);

    /// One of these two is absent.
    std::optional<RunReport> run() const;
    std::optional<TrainingReport> training() const;
    /// With the modules' names and dtypes.
    StepDetail detailAt(std::size_t step) const;

private:
    struct Storage;

    void writeOutcome();
    void readDescription();

    std::shared_ptr<const MappedFile> m_source;
    Heading m_heading;
    Resolution m_resolution;
    std::optional<RunReport> m_run;
    std::optional<TrainOptions> m_options;
    TrainingOutcome m_outcome;
    std::unique_ptr<Storage> m_storage;
};

} // namespace halfwise
