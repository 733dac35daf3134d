#include "app/gui/Workflow.h"

#include "app/client/Installation.h"
#include "app/client/Opening.h"
#include "app/gui/Style.h"
#include "core/base/Text.h"
#include "core/graph/Graph.h"
#include "core/plan/Snippet.h"
#include "core/report/record/RecordedModel.h"

#include <QClipboard>
#include <QFileInfo>
#include <QGuiApplication>
#include <fmt/format.h>

namespace halfwise {
namespace {

QString fileName(const QString& path)
{
    return QFileInfo(path).fileName();
}

QString titleOf(const CaptureRequest& request)
{
    const QFileInfo file(qt(request.source));
    return file.isAbsolute() || file.isFile() ? file.fileName() : qt(request.source);
}

/// What a job says if another program has written to the checkpoint. Empty if none has.
QString changeIn(const Checkpoint& checkpoint)
{
    try {
        checkpoint.throwIfChanged();
        return {};
    } catch (const Error& error) {
        return qt(error.what());
    }
}

/// The engine opens the file by its name, and must find the model that the window shows.
void throwIfReplaced(const ModuleTree& tree)
{
    const MappedFile& file = *tree.checkpoint().file;
    if (FileStamp::of(file.path()) != file.stamp())
        throw badInput("{} has changed or gone since it was opened. Save the plan, and open the model again.",
                       file.path().string());
}

} // namespace

Workflow::Workflow(Document& document, QObject* parent) : QObject(parent), m_document(document)
{
    connect(&m_jobs, &JobRunner::failed, this, &Workflow::reportFailure);
    connect(&m_jobs, &JobRunner::cancelled, this, [this] {
        if (const auto action = std::exchange(m_onCancel, {}))
            action();
    });
    connect(&m_jobs, &JobRunner::busyChanged, this, [this](bool busy) {
        if (!busy)
            m_document.trials().endRunning();
    });
    connect(&document.trials(), &Trials::failed, this, &Workflow::failed);
    connect(&document, &Document::opened, this, [this] {
        m_trainingCapture = std::make_shared<std::optional<Model>>();
        if (!m_recordsToAdd.isEmpty() && m_document.tree()->hasTypes()) // bare weights wait for their model
            QMetaObject::invokeMethod(
                this, [this] { addRecords(std::exchange(m_recordsToAdd, {})); }, Qt::QueuedConnection);
    });
}

void Workflow::open(const CaptureRequest& request, const QStringList& records)
{
    m_recordsToAdd = records;
    try {
        const std::optional<CaptureRequest> beside = sourceBeside(request);
        const bool asItIs = request.data.empty() && request.inputs.empty() && request.weights.empty();
        if (const std::optional<Example> example = exampleNamed(request.source); example && asItIs)
            openExample(*example);
        else if (namesCheckpoint(request))
            openWeights(request.source, std::nullopt);
        else
            open(beside.value_or(request), titleOf(beside.value_or(request)), {}, {});
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::openWeights(const std::filesystem::path& path, const std::optional<Plan>& plan)
{
    start(tr("Opening %1").arg(fileName(qt(path.string()))), Job::Other,
          [=, this](const Progress& /*progress*/) -> JobRunner::Completion {
              const auto tree = std::make_shared<const ModuleTree>(openCheckpoint(path));
              if (Record::isOne(tree->checkpoint())) {
                  const auto record = std::make_shared<Record>(tree->checkpoint());
                  return [this, record, training = record->training()] { showRecord(record, training); };
              }
              std::vector<std::string> notes = tree->checkpoint().notes;
              if (const std::optional<std::string> obstacle = obstacleIn(tree->checkpoint()))
                  notes.push_back(*obstacle);
              const Plan starting = plan ? *plan : startingPlan(*tree, notes);
              resolve(starting, *tree);
              if (!plan && !starting.rules.empty())
                  notes.push_back(fmt::format("This is an export, and it opens with its plan of {}.",
                                              formatCount(starting.rules.size(), "rule", "rules")));
              return [=, this, attaches = isWorthCapturing(tree->checkpoint())] {
                  m_document.open({tree->checkpoint().path()}, tree, qt(nameOf(tree->checkpoint())),
                                  plan ? Plan() : starting);
                  if (plan)
                      m_document.replacePlan(*plan, tr("carry the plan over"));
                  if (!notes.empty())
                      emit noted(qt(fmt::format("{}", fmt::join(notes, "\n"))));
                  if (attaches)
                      attachOwnModel();
              };
          });
}

void Workflow::showRecord(const std::shared_ptr<Record>& record, const std::optional<TrainingReport>& training)
{
    const auto& [model, tree, plan] = record->heading();
    const std::filesystem::path& file = tree->checkpoint().path();
    m_document.open({file}, tree, tr("%1 (a record of %2)").arg(fileName(qt(file.string())), qt(model)), plan);
    if (training)
        m_document.trials().add({.report = *training, .record = record, .isSaved = true});
    else
        m_document.setReport(record->run().value(), plan);
}

void Workflow::reportFailure(const QString& message)
{
    if (!m_document.tree() || m_document.model().source || message != changeIn(m_document.tree()->checkpoint())) {
        emit failed(m_job == Job::Attachment
                        ? tr("The weights stay open, but their model could not be attached. %1").arg(message)
                        : message);
        return;
    }
    emit stopped(message, tr("Open Again, Keeping the Plan"),
                 [this] { openWeights(m_document.model().file, m_document.plan()); });
}

bool Workflow::attachOwnModel()
{
    const std::optional<CaptureRequest> model =
        m_document.tree() ? modelBehind(m_document.tree()->checkpoint()) : std::nullopt;
    if (!model || std::exchange(m_ownModelTried, m_document.generation()) == m_document.generation())
        return false;
    attach(*model);
    m_onCancel = [this] { m_ownModelTried = 0; };
    return true;
}

void Workflow::attach(const CaptureRequest& request)
{
    start(tr("Attaching the model"), Job::Attachment, [=, this](const Progress& progress) {
        const Model model = locateModel(sourceBeside(request).value_or(request), progress);
        const auto tree = std::make_shared<const ModuleTree>(openCheckpoint(model.file));
        return [=, this] {
            std::vector<std::string> lost;
            const Plan plan = carriedOver(m_document.plan(), *tree, lost);
            const bool isSaved = m_document.undoStack().isClean();
            m_document.open(model, tree, m_document.title(), isSaved ? plan : Plan());
            if (!isSaved)
                m_document.replacePlan(plan, tr("carry the plan over"));
            if (!lost.empty())
                emit warned(tr("The model's names differ from the file's, so %n rule(s) could not be carried over, "
                               "such as %1.",
                               nullptr, static_cast<int>(lost.size()))
                                .arg(qt(lost[0])));
        };
    });
}

void Workflow::openExample(const Example& example)
{
    open({example.model()}, tr("Example: %1").arg(qt(example.title)), example.plan,
         [this, recipe = example.recipe] { recipe ? train(*recipe) : run(); });
}

void Workflow::openFirstExample()
{
    const std::vector<Example> all = examples();
    const Example first = all.empty() ? Example() : all[0];
    open({examplePath()}, tr("Example: %1").arg(qt(first.title)), first.plan, [this] { run(); });
}

void Workflow::open(const CaptureRequest& request, const QString& title, const Plan& plan,
                    const std::function<void()>& then)
{
    start(tr("Opening %1").arg(title), Job::Other, [=, this](const Progress& progress) {
        const Model model = locateModel(request, progress);
        const auto tree = std::make_shared<const ModuleTree>(openCheckpoint(model.file));
        resolve(plan, *tree);
        return [=, this] {
            m_document.open(model, tree, title, plan);
            if (then)
                then();
        };
    });
}

void Workflow::run()
{
    startRun(false);
}

void Workflow::verifyAndRun()
{
    startRun(true);
}

void Workflow::startRun(bool verify)
{
    start(verify ? tr("Verifying") : tr("Running"), Job::Run,
          [this, verify, options = m_options, model = m_document.model(), tree = m_document.tree(),
           plan = m_document.plan(), known = m_document.verification()](const Progress& progress) {
              throwIfReplaced(*tree);
              RunReport report = verify ? m_runner.runVerified(model, *tree, plan, options, progress)
                                        : m_runner.run(model, plan, options, progress);
              report.verification = verify ? report.verification : known;
              return [this, report, plan] { m_document.setReport(report, plan); };
          });
}

void Workflow::applyFix(const std::vector<Rule>& rules)
{
    Plan plan = m_document.plan();
    plan.append(rules);
    m_document.replacePlan(plan, tr("apply a fix"));
    if (acceptsJobs() && m_document.canRun())
        run();
}

void Workflow::train(const Recipe& recipe)
{
    const TrainOptions options{m_options.device, m_options.exact, m_options.reference, recipe};
    m_document.trials().add({.report = {m_document.plan(), options}, .isRunning = true});
    start(tr("Training"), Job::Other,
          [this, tree = m_document.tree(),
           job = TrainingJob(m_document, options, m_trainingCapture)](const Progress& progress) {
              throwIfReplaced(*tree);
              job.run(m_runner, progress);
              return [] {};
          });
}

bool Workflow::canSaveRecord(Recorded what) const
{
    const Trial* trial = m_document.trials().current();
    return acceptsJobs() && (what == Recorded::Run ? m_document.report() != nullptr : trial && trial->record);
}

void Workflow::saveRecord(Recorded what, const QString& path)
{
    if (!canSaveRecord(what))
        return;
    const std::shared_ptr<Record> trial = what == Recorded::Training ? m_document.trials().current()->record : nullptr;
    const RunReport report = trial ? RunReport() : *m_document.report();
    const Record::Heading heading{m_document.title().toStdString(), m_document.tree(), m_document.reportedPlan()};
    start(tr("Saving the record"), Job::Other, [=, this](const Progress& /*progress*/) {
        if (trial) {
            trial->copyTo(path.toStdString());
        } else {
            Record record(path.toStdString(), heading);
            record.setRun(report);
            record.commit();
        }
        return [=, this] {
            if (trial)
                m_document.trials().markSaved(*trial);
            emit succeeded(tr("Saved the record as %1.").arg(fileName(path)));
        };
    });
}

void Workflow::addRecords(const QStringList& paths)
{
    start(tr("Reading the records"), Job::Other, [=, this, tree = m_document.tree()](const Progress& /*progress*/) {
        std::vector<Trial> trials;
        for (const QString& path : paths) {
            const auto record = std::make_shared<Record>(*openCheckpoint(path.toStdString()));
            const std::optional<TrainingReport> training = record->training();
            if (!training)
                throw badInput("{} records forward passes, and has no curves. Open it by itself.", path.toStdString());
            if (!haveSameModules(*record->heading().tree, *tree))
                throw badInput("{} records {}, which has other modules than the open model. Open it by itself.",
                               path.toStdString(), record->heading().model);
            trials.push_back({.report = *training, .record = record, .isSaved = true});
        }
        return [this, trials] {
            for (const Trial& trial : trials)
                m_document.trials().add(trial);
        };
    });
}

void Workflow::exportTo(const ExportRequest& request)
{
    const QString path = request.path;
    const Verification known = m_document.verification();
    const bool verifies = request.verify && m_document.model().source && !known.equal;
    start(
        tr("Exporting"), Job::Other,
        [=, this, options = m_options, model = m_document.model(), tree = m_document.tree(), plan = m_document.plan(),
         shown = m_document.report() && !m_document.isReportStale()](const Progress& progress) {
            if (tree->checkpoint().hasGraph)
                throwIfReplaced(*tree);
            Exporter exporter(m_runner, model, *tree, progress);
            exporter.checkDestination(path.toStdString());
            const Verification verification = verifies ? m_runner.verify(model, plan, options.device, progress) : known;
            // What the window shows came from traces that PyTorch has just contradicted.
            std::optional<RunReport> corrected;
            if (shown && verifies && verification.retraced)
                corrected = m_runner.run(model, plan, options, progress);
            const ExportSummary summary =
                exporter
                    .write(plan, path.toStdString(),
                           {options.device, options.exact, request.allowOverflow, verification, request.maxShardBytes})
                    .summary;
            return [=, this] {
                if (corrected)
                    m_document.setReport(*corrected, plan);
                m_document.setVerification(verification, plan);
                const QString message = qt(summary.describe(fileName(path).toStdString()));
                if (summary.written && plan == m_document.plan()) // the export holds the plan
                    m_document.undoStack().setClean();
                if (!summary.written)
                    emit stopped(message, tr("Export Anyway"), [=, this] {
                        exportTo({path, request.maxShardBytes, request.verify, true});
                    });
                else if (corrected || verification.equal == false)
                    emit warned(message + (corrected ? tr("\nThe results below were corrected, so look again.") : ""));
                else
                    emit succeeded(message);
            };
        });
    if (verifies) // PyTorch's own half kernels can take minutes on a CPU
        m_onCancel = [=, this] {
            emit stopped(tr("The export was cancelled, and nothing was written."), tr("Export Without Verifying"),
                         [=, this] {
                             exportTo({path, request.maxShardBytes, false, request.allowOverflow});
                         });
        };
}

void Workflow::copyAsPython()
{
    const auto copy = [this](const std::string& code) {
        QGuiApplication::clipboard()->setText(qt(code));
        emit succeeded(tr("Copied %1 lines of Python. Paste them into your code, and call apply_plan(model).")
                           .arg(std::count(code.begin(), code.end(), '\n')));
    };
    const Plan plan = m_document.checkedPlan();
    if (plan.repairs || !m_document.canRun()) {
        copy(pythonSnippet(*m_document.tree(), plan));
        return;
    }
    start(
        tr("Finding the repairs"), Job::Other,
        [=, this, options = m_options, model = m_document.model(), tree = m_document.tree()](const Progress& progress) {
            throwIfReplaced(*tree);
            Plan checked = plan;
            checked.repairs = m_runner.check(model, plan, {options.device, options.exact}, progress).repairs;
            return [copy, code = pythonSnippet(*tree, checked)] { copy(code); };
        });
}

void Workflow::start(const QString& stage, Job kind, JobRunner::Job job)
{
    if (isAttaching()) // it is cancelled, and has not failed
        m_ownModelTried = 0;
    m_job = kind;
    m_onCancel = {};
    m_jobs.start(stage, std::move(job));
}

void Workflow::loadPlan(const QString& path)
{
    try {
        m_document.replacePlan(Plan::load(path.toStdString()), tr("load a plan"));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::savePlan(const QString& path)
{
    try {
        withSavedTensors(m_document.checkedPlan(), *m_document.tree()).save(path.toStdString());
        m_document.undoStack().setClean();
        emit succeeded(tr("Saved the plan as %1.").arg(fileName(path)));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

} // namespace halfwise
