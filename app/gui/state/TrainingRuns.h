#pragma once

#include "app/gui/state/ModelState.h"
#include "app/gui/tasks/FileTasks.h"
#include "core/report/record/Record.h"

#include <QColor>
#include <QObject>
#include <QTimer>

namespace halfwise {

/// One training run of the open model.
struct TrainingRun {
    TrainingReport report;
    std::shared_ptr<Record> record; ///< The file with each training step's measurements. Null before the first step.
    QColor color;
    bool isShown = true;
    bool isRunning = false;
    bool isSaved = false;
    /// The number of the reload that replaced the capture on which this run was made, or 0 if that is still open.
    int endedByReload = 0;

    /// True if the run was made on an earlier capture of the source, whose code may differ from the open model's.
    bool isEarlier() const { return endedByReload > 0; }
    /// Returns the run's name in lists and legends.
    std::string label() const;
    double seconds() const;
    /// True if the run is unsaved and took so long that the user is asked before it is discarded.
    bool needsConsentToDiscard() const { return !isSaved && seconds() > 30; }
    /// Returns what is known of the program, if the run is of a watched one, and otherwise null.
    const WatchedProgram* program() const { return report.outcome.program ? &*report.outcome.program : nullptr; }
};

/// The training runs of the open model, with the run and the step that the user has selected.
class TrainingRuns : public QObject
{
    Q_OBJECT

public:
    explicit TrainingRuns(const ModelState& modelState);

    const std::vector<TrainingRun>& all() const { return m_runs; }
    /// Returns the selected training run, or null if there are no runs.
    const TrainingRun* current() const { return m_runs.empty() ? nullptr : &m_runs[m_current]; }
    std::size_t currentIndex() const { return m_current; }
    bool isRunning() const { return !m_runs.empty() && m_runs.back().isRunning; }
    /// Returns the training step to show: the user's choice, or else the one where training broke down, or the latest.
    std::size_t step() const;
    /// Returns the measurements of the selected training step, or null if there is none or it cannot be read. They
    /// are indexed like the open model's modules, even for a run of an earlier capture. While they are being read,
    /// it returns those of the run's step that was shown before, if any.
    const StepDetail* detail() const { return m_row ? &m_row->detail : nullptr; }
    /// Returns the first and the last of the steps that `detail` covers, which must not be null.
    std::pair<std::size_t, std::size_t> stepsOfDetail() const { return {m_row.value().first, m_row.value().last}; }
    /// Returns the selected run's peaks and headroom, indexed like `detail`, as far as they have been read. If the run
    /// has more, this starts reading those, and `changed` follows.
    const Record::Ranges& ranges();

    void clear();
    /// Hides the selected step's measurements while the model is reloaded. If `isNewCapture`, the runs so far become
    /// earlier ones.
    void beginReload(bool isNewCapture);
    void endReload() { refresh(); }
    /// Adds a training run and selects it. No run may be added while another is in progress.
    void add(TrainingRun run);
    void extend(const StepSummary& summary, const TrainingOutcome& outcome, std::shared_ptr<Record> record);
    /// Puts a later version of a growing record in the place of `earlier`. Returns false if no run has that one.
    bool replace(const Record& earlier, std::shared_ptr<Record> record, TrainingReport report);
    /// Marks the training run in progress as ended, and removes it if it made no step.
    void endRunning();
    void remove(std::size_t index);
    void setShown(std::size_t index, bool shown);
    void markSaved(const Record& record);
    void choose(std::size_t index);
    void chooseStep(std::size_t step);

signals:
    void aboutToRelist();
    /// Emitted after a training run has been added or removed.
    void relisted();
    void added();
    /// Emitted when the training runs or the selected training step change, and a few times a second during training.
    void changed();
    void failed(const QString& message);

private:
    void refresh();
    /// Drops what has been read of the selected run, and the results of the reads under way.
    void forgetReadings();
    void readDetail();
    /// Runs `read` on the selected run's record, off the window's thread, and then the completion that it returns.
    /// `isReading` is true meanwhile.
    void readRecord(bool& isReading, const std::function<FileTasks::Completion(const Record&)>& read);
    QColor colorFor(const TrainingReport& report) const;

    const ModelState& m_modelState;
    std::vector<TrainingRun> m_runs;
    int m_reloads = 0; ///< The number of reloads that have turned runs into earlier ones.
    std::size_t m_current = 0;
    std::optional<std::size_t> m_chosenStep;
    std::optional<DetailRow> m_row;
    std::pair<const Record*, std::size_t> m_detailOf;
    Record::Ranges m_ranges;
    std::pair<const Record*, std::size_t> m_rangesOf; ///< The record, and its number of steps then.
    bool m_isReadingDetail = false;
    bool m_isReadingRanges = false;
    int m_readings = 0; ///< Counts the calls of `forgetReadings`.
    QTimer m_pause;
    FileTasks m_files;
};

} // namespace halfwise
