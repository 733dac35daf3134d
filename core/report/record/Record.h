#pragma once

#include "core/plan/Resolution.h"
#include "core/report/training/TrainingReport.h"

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

    const Heading& heading() const { return m_heading; }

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

    Heading m_heading;
    Resolution m_resolution;
    std::optional<RunReport> m_run;
    std::optional<TrainOptions> m_options;
    TrainingOutcome m_outcome;
    std::unique_ptr<Storage> m_storage;
};

} // namespace halfwise
