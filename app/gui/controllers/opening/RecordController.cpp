#include "app/gui/controllers/opening/RecordController.h"

#include "app/jobs/exporting/SaveJob.h"
#include "core/report/record/RecordedModel.h"

namespace halfwise {

RecordController::RecordController(const Context& context) : Controller(context)
{
    connect(&m_state.model, &ModelState::opened, this, [this] {
        m_files.release(std::make_shared<std::optional<OpenRecord>>(std::exchange(m_shown, std::nullopt)));
        m_files.release(std::move(m_ownEngines));
        m_following.cancel();
        if (!m_pending.isEmpty() && m_state.model.tree()->hasTypes()) // a bare checkpoint waits for its model
            post([this] { add(std::exchange(m_pending, {})); });
    });
    m_pause.setSingleShot(true);
    m_pause.setInterval(500);
    connect(&m_pause, &QTimer::timeout, this, &RecordController::follow);
    connect(&m_following, &JobQueue::failed, this, [this](const QString& message) {
        if (m_shown)
            m_interruption = m_messages.warn(About::Model, tr("The record is no longer followed. %1").arg(message),
                                             {tr("Try Again"), [this] { follow(); }});
    });
}

bool RecordController::canSave(Subject subject) const
{
    const TrainingRun* training = m_state.training.current();
    return m_jobs.acceptsJobs() &&
           (subject == Subject::Run ? m_state.run.result() != nullptr : training && training->record);
}

void RecordController::save(Subject subject, const QString& path)
{
    if (!canSave(subject))
        return;
    const auto training = subject == Subject::Training ? m_state.training.current()->record : nullptr;
    m_files.start(tr("Saving %1").arg(fileNameOf(path)),
                  [this, path, training, run = training ? RunResult() : *m_state.run.result(),
                   title = m_state.model.title().toStdString(), tree = m_state.model.tree(),
                   inputs = m_state.inputFiles()](const Progress& progress) {
                      if (training) {
                          inputs.checkOutput("The record", path.toStdString());
                          training->copyTo(path.toStdString(), progress);
                      } else {
                          saveRunRecord(run, title, tree, path.toStdString(), inputs, progress);
                      }
                      return [this, path,
                              saved = std::weak_ptr(training)] { // a record is not destroyed on the window's thread
                          if (const auto record = saved.lock())
                              m_state.training.markSaved(*record);
                          m_messages.succeed(tr("Saved the record as %1.").arg(fileNameOf(path)));
                      };
                  });
}

void RecordController::show(const OpenRecord& opened, std::shared_ptr<Engines> engines)
{
    const auto& [model, tree, plan] = opened.record->heading();
    m_state.open({tree->checkpoint().path()}, tree,
                 tr("%1 (a record of %2)").arg(fileNameOf(qt(opened.path)), qt(model)), plan);
    m_shown = opened;
    m_ownEngines = std::move(engines);
    if (opened.training)
        m_state.training.add({.report = *opened.training, .record = opened.record, .isSaved = true});
    else
        m_state.run.setResult({{plan}, opened.record->run().value()});
    m_pause.start();
}

void RecordController::follow()
{
    if (!m_shown || !m_shown->isGrowing())
        return;
    m_following.start({}, [this, earlier = *m_shown, engines = m_ownEngines](const Progress& progress) {
        return [=, this, later = reopenRecord(*engines, earlier, progress)] {
            if (!m_shown || m_shown->record != earlier.record)
                return;
            m_messages.withdraw(m_interruption);
            const bool isAlike =
                later && later->training && haveSameModules(*later->record->heading().tree, *m_state.model.tree());
            if (later && !isAlike)
                m_messages.attempt([&] { show(*later, engines); });
            else if (later)
                m_shown =
                    m_state.training.replace(*earlier.record, later->record, *later->training) ? later : std::nullopt;
            m_pause.start();
        };
    });
}

void RecordController::add(const QStringList& paths)
{
    m_jobs.start(tr("Reading the records"), [=, this, tree = m_state.model.tree()](const Progress& progress) {
        std::vector<TrainingRun> runs;
        for (const QString& path : paths) {
            progress.report(static_cast<double>(runs.size()) / static_cast<double>(paths.size()),
                            tr("Reading %1").arg(fileNameOf(path)).toStdString());
            const auto record = std::make_shared<Record>(*openCheckpoint(path.toStdString()));
            const std::optional<TrainingReport> training = record->training();
            if (!training)
                throw badInput("{} records forward passes, and has no curves. Open it by itself.", path.toStdString());
            if (!haveSameModules(*record->heading().tree, *tree))
                throw badInput("{} records {}, which has other modules than the open model. Open it by itself.",
                               path.toStdString(), record->heading().model);
            runs.push_back({.report = *training, .record = record, .isSaved = true});
        }
        progress.throwIfCancelled();
        return [this, runs] {
            for (const TrainingRun& run : runs)
                m_state.training.add(run);
        };
    });
}

} // namespace halfwise
