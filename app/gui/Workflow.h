#pragma once

#include "app/client/Examples.h"
#include "app/client/Exporter.h"
#include "app/gui/Document.h"
#include "app/gui/JobRunner.h"
#include "app/gui/training/TrainingJob.h"
#include "core/plan/Presets.h"

namespace halfwise {

/// What the user can ask for: open, run, search, train, measure, export, and plan files. None of it blocks, and a
/// failure changes nothing.
class Workflow : public QObject
{
    Q_OBJECT

public:
    explicit Workflow(Document& document, QObject* parent = nullptr);

    /// Weights show at once. If their configuration lies with them, their model is attached next, unless it is large.
    /// The training runs in `records` are added once it shows.
    void open(const CaptureRequest& given, const QStringList& records = {});
    /// Opens the model that the open weights belong to, and carries their plan over.
    void attach(const CaptureRequest& request);
    /// The same for the model that their configuration describes. False if there is none, or if that has been tried.
    bool attachOwnModel();
    /// Shows and runs a source that is already captured. With a set, which may be empty, it takes the place of the open
    /// weights, and the plan for that set is carried over.
    void showOwnModel(const Model& captured, const std::optional<std::string>& set);
    /// Captures the source anew, after an edit of its code, and keeps the plan.
    void recapture();
    /// The Python file that the model comes from. Empty if it has none.
    QString sourceFile() const;
    /// In the desktop's own editor.
    void edit(const QString& file);
    /// For the models that are opened from now on. Empty for Halfwise's own.
    void setPython(const std::string& python) { m_python = python; }
    const std::string& python() const { return m_python; }
    /// The command that starts the engine for the models that are opened from now on. Empty for this machine's.
    void setEngine(const std::string& command);
    const std::string& engine() const { return m_engine; }
    /// Sets it if it answers, and takes the open model there if that machine has it.
    void connectEngine(const std::string& command);
    /// Under its plan, and already running.
    void openExample(const Example& example);

    /// One that would run a program or the user's code waits for consent.
    void openProject(const QString& file);
    enum class Origin { File, History, Recovery };
    void openProject(const Project& project, Origin origin, const QString& file = {});
    /// False if it has failed.
    bool saveProject(const QString& file);
    /// As HTML, with the last run, the training runs that are shown, and the named plans.
    void saveReport(const QString& path);

    void applyPreset(Preset preset);
    /// Runs each of the compared plans that has not run, or with `measures` times each that has not been timed.
    void compare(bool measures);

    void run();
    /// The same after an edit, which turns no page and hides no message.
    void runUnasked();
    bool isRunning() const { return m_jobs.isBusy() && m_job == Job::Run; }
    bool isRunningUnasked() const { return isRunning() && m_isUnasked; }
    /// Compares with the live model first, and marks the run accordingly.
    void verifyAndRun();
    /// One undo step, and a run.
    void applyFix(const std::vector<Rule>& rules);

    bool canSearch() const { return acceptsJobs() && m_document.canRun(); }
    bool isSearching() const { return m_jobs.isBusy() && m_job == Job::Search; }
    /// It leaves the plan alone. Cancelling it keeps the plans that were tried. Throws if there is no reference.
    void search(const SearchGoal& goal);
    /// One of the plans that the search has tried.
    void adopt(std::size_t candidate);

    bool canTrain() const { return acceptsJobs() && m_document.canRun(); }
    /// Adds a training run of the current plan, with that plan's loss scale and master weights. Cancelling it keeps its
    /// steps.
    void train(const Recipe& recipe);
    bool canMeasure() const { return acceptsJobs() && m_document.model().source; }
    void measure(const SnippetOptimizer& optimizer);
    enum class Recorded { Run, Training };
    bool canSaveRecord(Recorded what) const;
    void saveRecord(Recorded what, const QString& path);
    /// Shows the curves of recorded training runs beside those that are there.
    void addRecords(const QStringList& paths);

    struct ExportRequest {
        QString path;
        std::optional<std::uint64_t> maxShardBytes;
        bool wholePipeline = false;
        std::optional<SnippetOptimizer> optimizer;
        bool verify = true; ///< where the source is known
        bool allowOverflow = false;
        bool allowFixedShapes = false;
        bool allowDamage = false;
    };
    void exportTo(const ExportRequest& request);
    /// With an optimiser, the training step too.
    void copyAsPython(const std::optional<SnippetOptimizer>& optimizer);
    void loadPlan(const QString& path);
    void savePlan(const QString& path);

    /// What the window has open, which no output may replace. A project is saved over its own file.
    InputFiles inputFiles(bool withProject = true) const;

    JobRunner& jobs() { return m_jobs; }
    /// A new job cancels the one under way. An export or an opening must be cancelled on purpose.
    bool acceptsJobs() const { return !m_jobs.isBusy() || m_job == Job::Run || m_job == Job::Attachment; }
    /// Then the open model is about to go, and an edit would go with it.
    bool isOpening() const { return m_jobs.isBusy() && m_job == Job::Opening; }
    bool isAttaching() const { return m_jobs.isBusy() && m_job == Job::Attachment; }

signals:
    void succeeded(const QString& message);
    void noted(const QString& message);
    void warned(const QString& message);
    void failed(const QString& message);
    /// Nothing was done, and `retry` is a way on.
    void stopped(const QString& message, const QString& retryName, const std::function<void()>& retry);
    /// The same where nothing is wrong.
    void offered(const QString& message, halfwise::Severity severity, const QString& actionName,
                 const std::function<void()>& action);
    /// `proceed` would discard edits that the user has not been asked about.
    void consentWanted(const std::function<void()>& proceed);
    void runStarted();
    void recovered();
    void recaptureWanted();
    void engineChanged();
    void engineWanted(const QString& command);
    void nameWanted();
    /// The request names a diffusers pipeline.
    void componentWanted(const halfwise::CaptureRequest& request, const QStringList& components);
    /// The request names a Python file, and no function in it.
    void classWanted(const halfwise::CaptureRequest& request);

private:
    enum class Job { Run, Opening, Attachment, Search, Other };

    /// `then` runs once the model shows.
    void open(const CaptureRequest& request, const QString& title, const Plan& plan, const std::function<void()>& then);
    /// With no `plan`, under the one that they were exported with.
    void openWeights(const std::filesystem::path& path, const std::optional<Plan>& plan);
    void showRecord(const std::shared_ptr<Record>& record, const std::optional<TrainingReport>& training);
    /// The model takes the place of the open one, and the plan is carried over.
    void replaceModel(const Model& model, const std::shared_ptr<const ModuleTree>& tree, const std::string& set);
    /// Has the chosen engine open the model that shows, unless it already has. The user then hears `news`.
    void moveToEngine(const QString& news = {});
    InputFiles filesBesideModel(bool withProject) const;
    void concludeExport(ExportRequest request, const ExportOutcome& outcome, const Verification& verification,
                        bool wasCorrected);
    /// The engine opens the file by its name, and must find the model that the window shows.
    static void throwIfReplaced(const ModuleTree& tree);
    /// An export or a plan file holds it. A project that was saved before still lacks it.
    void notePlanIsKept();
    static QString fileName(const QString& path);
    void reportFailure(const QString& message);
    void startRun(bool verify, bool isUnasked = false);
    /// As far as they fit the model. The user hears of the rules that do not.
    void showPlans(const OpenModel& opened, Project project, Document::Keeping keeping,
                   const std::optional<std::string>& set);
    void start(const QString& stage, Job kind, JobRunner::Job job);

    Document& m_document;
    const RunOptions& m_options = m_document.runOptions();
    std::string m_python;
    std::string m_engine;
    Job m_job = Job::Other;
    bool m_isUnasked = false;
    int m_ownModelTried = 0;    ///< the document's generation
    QStringList m_recordsToAdd; ///< once the model that is being opened shows
    TrainingJob::CaptureSlot m_trainingCapture;
    std::function<void()> m_onCancel;
    Runner m_runner; ///< used by jobs only
    JobRunner m_jobs;
};

} // namespace halfwise
