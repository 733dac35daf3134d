#pragma once

#include "app/client/Examples.h"
#include "app/client/Exporter.h"
#include "app/gui/Document.h"
#include "app/gui/JobRunner.h"
#include "app/gui/training/TrainingJob.h"

namespace halfwise {

/// What the user can ask for: open, run, train, export, and plan files. None of it blocks, and a failure changes
/// nothing.
class Workflow : public QObject
{
    Q_OBJECT

public:
    explicit Workflow(Document& document, QObject* parent = nullptr);

    /// Weights show at once. If their configuration lies with them, their model is attached next, unless it is large.
    /// The training runs in `records` are added once it shows.
    void open(const CaptureRequest& request, const QStringList& records = {});
    /// Opens the model that the open weights belong to, and carries their plan over.
    void attach(const CaptureRequest& request);
    /// The same for the model that their configuration describes. False if there is none, or if that has been tried.
    bool attachOwnModel();
    /// Under its plan, and already running.
    void openExample(const Example& example);
    /// The one that is captured at build time, and so opens at once.
    void openFirstExample();

    void setRunOptions(const RunOptions& options) { m_options = options; }
    void run();
    /// Compares with the live model first, and marks the run accordingly.
    void verifyAndRun();
    /// One undo step, and a run.
    void applyFix(const std::vector<Rule>& rules);

    bool canTrain() const { return acceptsJobs() && m_document.canRun(); }
    /// Adds a training run of the current plan. Cancelling it keeps its steps.
    void train(const Recipe& recipe);
    enum class Recorded { Run, Training };
    bool canSaveRecord(Recorded what) const;
    void saveRecord(Recorded what, const QString& path);
    /// Shows the curves of recorded training runs beside those that are there.
    void addRecords(const QStringList& paths);

    struct ExportRequest {
        QString path;
        std::optional<std::uint64_t> maxShardBytes;
        bool verify = true; ///< where the source is known
        bool allowOverflow = false;
    };
    void exportTo(const ExportRequest& request);
    void copyAsPython();
    void loadPlan(const QString& path);
    void savePlan(const QString& path);

    JobRunner& jobs() { return m_jobs; }
    /// A new job cancels the one under way. An export or an opening must be cancelled on purpose.
    bool acceptsJobs() const { return !m_jobs.isBusy() || m_job != Job::Other; }
    bool isAttaching() const { return m_jobs.isBusy() && m_job == Job::Attachment; }

signals:
    void succeeded(const QString& message);
    void noted(const QString& message);
    void warned(const QString& message);
    void failed(const QString& message);
    /// Nothing was done, and `retry` is a way on.
    void stopped(const QString& message, const QString& retryName, const std::function<void()>& retry);

private:
    enum class Job { Run, Attachment, Other };

    /// `then` runs once the model shows.
    void open(const CaptureRequest& request, const QString& title, const Plan& plan, const std::function<void()>& then);
    /// With no `plan`, under the one that they were exported with.
    void openWeights(const std::filesystem::path& path, const std::optional<Plan>& plan);
    void showRecord(const std::shared_ptr<Record>& record, const std::optional<TrainingReport>& training);
    void reportFailure(const QString& message);
    void startRun(bool verify);
    void start(const QString& stage, Job kind, JobRunner::Job job);

    Document& m_document;
    RunOptions m_options;
    Job m_job = Job::Other;
    int m_ownModelTried = 0;    ///< the document's generation
    QStringList m_recordsToAdd; ///< once the model that is being opened shows
    TrainingJob::CaptureSlot m_trainingCapture;
    std::function<void()> m_onCancel;
    Runner m_runner; ///< used by jobs only
    JobRunner m_jobs;
};

} // namespace halfwise
