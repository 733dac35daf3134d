#pragma once

#include "core/base/Progress.h"
#include "core/plan/Resolution.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

class Rows;

/// An HDF5 file with every measurement of a run or a training run, as docs/formats.md describes it. The details of
/// training steps stay on disk, and are read one at a time. Any thread may use a record.
class Record
{
public:
    static constexpr int kVersion = 2;

    /// The model and the plan that a record is about.
    struct Heading {
        std::string model; ///< The model's name, for display.
        std::shared_ptr<const ModuleTree> tree;
        Plan plan;
    };

    /// Each module's peak and headroom over a training run, in columns of one or more steps.
    struct Ranges {
        std::vector<std::pair<std::size_t, std::size_t>> steps; ///< The first and the last step of each column.
        std::vector<std::vector<double>> peaks;                 ///< By column and module, with NaN for none.
        std::vector<std::vector<double>> headroom;
    };

    /// Creates an empty record, which appears at `destination` on `commit`. With an empty destination it is a scratch
    /// file.
    Record(const std::filesystem::path& destination, Heading heading);
    /// Opens a record. Throws a bad-input error for another kind of file, a damaged record, or one of a later version.
    explicit Record(const Checkpoint& file);
    ~Record();

    /// Returns true if an opened file is the `.h5` record of a run, and not a model's weights.
    static bool isRecord(const Checkpoint& file);

    /// Throws a bad-input error if a record at `path` would replace a file that is neither empty nor a record.
    static void checkDestination(const std::filesystem::path& path);

    const Heading& heading() const { return m_heading; }
    /// Returns the file that the record was opened from, or null for a record that is being written.
    const std::shared_ptr<const MappedFile>& source() const { return m_source; }

    void setRun(const RunReport& report);
    void startTraining(const TrainOptions& options);
    void append(const TrainingStep& step);
    /// Fills an empty record with a watched run, and lets only its owner read it.
    void setWatched(const TrainingReport& report, std::span<const std::shared_ptr<const DetailRow>> rows);
    /// Finishes the file and moves it to its destination. Nothing can be added to the record or read from it
    /// afterwards.
    void commit();
    /// Writes all measurements so far to a second `.h5` file. If that fails or is cancelled, the disk stays as it was.
    void copyTo(const std::filesystem::path& destination, const Progress& progress);

    /// Returns the report of a forward run, or nothing if the record is of a training run.
    std::optional<RunReport> run() const;
    /// Returns the report of a training run, or nothing if the record is of a forward run.
    std::optional<TrainingReport> training() const;
    /// Reads the measurements that cover a training step, or else the last before it, with the modules' names and
    /// dtypes filled in.
    DetailRow detailAt(std::size_t step) const;
    /// Reads the peaks and the headroom of a training run, merged into at most `columns` columns. The modules are
    /// those of `tree`, which are matched by their paths.
    Ranges ranges(std::size_t columns, const ModuleTree& tree) const;

private:
    struct Storage;

    void appendSteps(std::span<const StepSummary> steps);
    void addDetails(std::size_t first, std::size_t last, const StepDetail& detail, Rows& measures, Rows& steps) const;
    /// Reads a dataset of step numbers, which must be in order.
    std::vector<std::uint64_t> stepNumbers(const std::string& name, std::size_t count) const;
    std::size_t detailCount() const;
    void writeOutcome();
    void readDescription();

    std::shared_ptr<const MappedFile> m_source;
    Heading m_heading;
    Resolution m_resolution;
    int m_version = kVersion;
    std::optional<RunReport> m_run;
    std::optional<TrainOptions> m_options;
    TrainingOutcome m_outcome;
    std::unique_ptr<Storage> m_storage;
};

} // namespace halfwise
