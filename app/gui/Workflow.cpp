#include "app/gui/Workflow.h"

#include "app/gui/Style.h"
#include "core/report/record/RecordedModel.h"

#include <QFileInfo>

namespace halfwise {
namespace {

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

} // namespace

Workflow::Workflow(Document& document, QObject* parent) : QObject(parent), m_document(document)
{
    connect(&m_jobs, &JobRunner::failed, &document, &Document::dropPreview);
    connect(&m_jobs, &JobRunner::cancelled, &document, &Document::dropPreview);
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

QString Workflow::fileName(const QString& path)
{
    return QFileInfo(path).fileName();
}

void Workflow::throwIfReplaced(const ModuleTree& tree)
{
    if (!tree.checkpoint().file) // it is on a server, whose engine checks
        return;
    const MappedFile& file = *tree.checkpoint().file;
    if (FileStamp::of(file.path()) != file.stamp())
        throw badInput("{} has changed or gone since it was opened. Save the plan, and open the model again.",
                       file.path().string());
}

void Workflow::reportFailure(const QString& message)
{
    if (!m_document.tree() || m_document.model().source || m_document.model().server ||
        message != changeIn(m_document.tree()->checkpoint())) {
        emit failed(m_job == Job::Attachment
                        ? tr("The weights stay open, but their model could not be attached. %1").arg(message)
                        : message);
        return;
    }
    emit stopped(message, tr("Open Again, Keeping the Plan"),
                 [this] { openWeights(m_document.model().file, m_document.plan()); });
}

void Workflow::run()
{
    startRun(false);
}

void Workflow::runUnasked()
{
    startRun(false, true);
}

void Workflow::verifyAndRun()
{
    startRun(true);
}

void Workflow::startRun(bool verify, bool isUnasked)
{
    m_isUnasked = isUnasked;
    start(verify ? tr("Verifying") : tr("Running"), Job::Run,
          [this, verify, options = m_options, model = m_document.model(), tree = m_document.tree(),
           plan = m_document.plan(), known = m_document.verification()](const Progress& progress) {
              throwIfReplaced(*tree);
              const auto show = [&](const RunReport& preview) {
                  const auto unlessStopped = [this, figures = std::make_shared<RunReport>(preview), plan,
                                              stop = progress.stop] {
                      if (!stop.stop_requested())
                          m_document.setPreview(std::move(*figures), plan);
                  };
                  QMetaObject::invokeMethod(this, unlessStopped, Qt::QueuedConnection);
              };
              RunReport report = verify ? m_runner.runVerified(model, *tree, plan, options, progress)
                                        : m_runner.run(model, plan, options, progress, show);
              report.verification = verify ? report.verification : known;
              return [this, plan, whole = std::make_shared<RunReport>(std::move(report))] {
                  m_document.setReport(std::move(*whole), plan);
              };
          });
    emit runStarted();
}

void Workflow::applyFix(const std::vector<Rule>& rules)
{
    Plan plan = m_document.plan();
    plan.append(rules);
    m_document.replacePlan(plan, tr("apply a fix"));
    if (acceptsJobs() && m_document.canRun())
        run();
}

void Workflow::applyPreset(Preset preset)
{
    try {
        Plan plan = m_document.plan();
        halfwise::applyPreset(preset, *m_document.tree(), plan);
        plan = m_document.withoutIdleRules(std::move(plan));
        if (!plan.runsLike(m_document.plan()))
            m_document.replacePlan(plan, tr("apply a preset"));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::compare(bool measures)
{
    std::vector<NamedPlan> plans = m_document.shelf().withCurrent(m_document.plan());
    start(tr("Comparing"), Job::Other,
          [=, this, options = m_options, model = m_document.model(), tree = m_document.tree(),
           known = m_document.shelf().figuresOf(plans, *m_document.tree())](const Progress& progress) {
              throwIfReplaced(*tree);
              for (std::size_t index = 0; index < plans.size(); ++index) {
                  const Plan& plan = plans[index].plan;
                  const Progress named{[&](double fraction, const std::string& stage) {
                                           progress.report(fraction, plans[index].name + ": " + stage);
                                       },
                                       progress.stop};
                  const auto note = [&](const auto& report) {
                      QMetaObject::invokeMethod(this, [=, this] {
                          if (options.runsLike(m_options))
                              m_document.shelf().note(plan, report);
                      });
                  };
                  if (!known[index].run)
                      note(m_runner.run(model, plan, options.bare(), named));
                  if (measures && !known[index].gain)
                      note(measureGains(m_runner, model, *tree, plan, {options.device}, named));
              }
              return [] {};
          });
}

void Workflow::train(const Recipe& recipe)
{
    const TrainOptions options{m_options.device, m_options.exact, m_options.reference, recipe.under(m_document.plan())};
    m_document.trials().add({.report = {m_document.plan(), options}, .isRunning = true});
    start(tr("Training"), Job::Other,
          [this, tree = m_document.tree(),
           job = TrainingJob(m_document, options, m_trainingCapture)](const Progress& progress) {
              throwIfReplaced(*tree);
              job.run(m_runner, progress);
              return [] {};
          });
}

void Workflow::measure(const SnippetOptimizer& optimizer)
{
    start(tr("Measuring"), Job::Other,
          [this, options = GainOptions{m_options.device, GainOptions::Work::Both, optimizer},
           model = m_document.model(), tree = m_document.tree(), plan = m_document.plan(),
           checked = m_document.planToWrite()](const Progress& progress) {
              throwIfReplaced(*tree);
              return [this, plan, options, report = measureGains(m_runner, model, *tree, checked, options, progress)] {
                  if (options.device == m_options.device)
                      m_document.shelf().note(plan, report);
                  m_document.setGains(report, plan);
              };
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
    start(tr("Saving the record"), Job::Other, [=, this, inputs = inputFiles()](const Progress& /*progress*/) {
        inputs.checkOutput("The record", path.toStdString());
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

void Workflow::start(const QString& stage, Job kind, JobRunner::Job job)
{
    if (isAttaching()) // it is cancelled, and has not failed
        m_ownModelTried = 0;
    m_job = kind;
    m_onCancel = {};
    m_document.dropPreview();
    m_jobs.start(stage, std::move(job));
}

} // namespace halfwise
