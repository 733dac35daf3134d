#include "app/gui/controllers/running/TrainingController.h"

#include "app/jobs/training/TrainJob.h"

namespace halfwise {

TrainingController::TrainingController(const Context& context) : Controller(context)
{
    connect(&m_jobs, &JobQueue::busyChanged, this, [this](bool busy) {
        if (!busy)
            m_state.training.endRunning();
    });
    connect(&m_state.training, &TrainingRuns::failed, this,
            [this](const QString& text) { m_messages.fail(About::Request, text); });
    connect(&m_state.model, &ModelState::opened, this,
            [this] { m_files.release(std::exchange(m_capture, std::make_shared<std::optional<Model>>())); });
}

void TrainingController::train(const Recipe& recipe)
{
    const JobInput input = m_state.run.jobInput();
    refuseFormats(input.plan, "Training");
    const TrainOptions options{m_state.settings.run(), recipe.under(input.plan)};
    m_state.training.add({.report = {input.plan, options}, .isRunning = true});
    m_jobs.start(tr("Training"),
                 [=, this, title = m_state.model.title().toStdString(), capture = m_capture](const Progress& progress) {
                     const auto record = std::make_shared<Record>("", Record::Heading{title, input.tree, input.plan});
                     const auto show = [&](const TrainingStep& step) {
                         post([this, record, summary = step.summary, outcome = step.outcome] {
                             m_state.training.extend(summary, outcome, record);
                         });
                     };
                     const TrainResult result =
                         trainJob(m_engines, input, {.options = options, .record = record, .trainingCapture = capture},
                                  progress, show);
                     if (result.interruption)
                         std::rethrow_exception(result.interruption);
                     return [] {};
                 });
}

} // namespace halfwise
