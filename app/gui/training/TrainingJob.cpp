#include "app/gui/training/TrainingJob.h"

#include "core/report/record/RecordedModel.h"

namespace halfwise {

TrainingJob::TrainingJob(Document& document, TrainOptions options, CaptureSlot capture)
    : m_trials(document.trials()),
      m_model(document.model()), m_heading{document.title().toStdString(), document.tree(), document.plan()},
      m_options(std::move(options)), m_capture(std::move(capture))
{
}

const Model& TrainingJob::modelForTraining(Runner& runner, const Progress& progress) const
{
    if (!m_model.source || m_model.source->train)
        return m_model;
    if (*m_capture && (!(*m_capture)->hasWeightsHere() || std::filesystem::exists((*m_capture)->file)))
        return **m_capture;
    const OpenModel opened = runner.captureAgain(m_model, true, progress);
    if (!haveSameModules(*opened.tree, *m_heading.tree))
        throw badInput(
            "The source no longer gives the modules that the window shows. Save the plan, and open it again.");
    return m_capture->emplace(opened.model);
}

void TrainingJob::run(Runner& runner, const Progress& progress) const
{
    const Model& model = modelForTraining(runner, progress);
    const auto record = std::make_shared<Record>("", m_heading);
    record->startTraining(m_options);
    runner.train(model, m_heading.plan, m_options, progress, [&](const TrainingStep& step) {
        record->append(step);
        QMetaObject::invokeMethod(
            &m_trials,
            [&trials = m_trials, record, summary = step.summary, outcome = step.outcome] {
                trials.extend(summary, outcome, record);
            },
            Qt::QueuedConnection);
    });
}

} // namespace halfwise
