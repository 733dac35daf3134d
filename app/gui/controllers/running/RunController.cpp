#include "app/gui/controllers/running/RunController.h"

namespace halfwise {

RunController::RunController(const Context& context) : Controller(context)
{
    connect(&m_jobs, &JobQueue::aboutToStart, &m_state.run, &RunState::dropPreview);
    connect(&m_jobs, &JobQueue::cancelled, &m_state.run, &RunState::dropPreview);
    connect(&m_jobs, &JobQueue::failed, &m_state.run, &RunState::dropPreview);
}

void RunController::start(JobQueue::Kind kind)
{
    const auto job = [this, input = m_state.run.jobInput(),
                      options = optionsFor(m_state.settings.run())](const Progress& progress) {
        calibrateOnce(input, options.settings, progress);
        // A completion is copied on its way to the window's thread, and a report can be large.
        const auto showPreview = [&](RunResult preview) {
            post([this, shared = std::make_shared<RunResult>(std::move(preview)), stop = progress.stop] {
                if (!stop.stop_requested())
                    m_state.run.setPreview(std::move(*shared));
            });
        };
        RunOptions quick = options;
        quick.predicts = true;
        auto result = std::make_shared<RunResult>(runJob(m_engines, input, quick, progress, showPreview));
        if (result->report.verification.isPending) {
            post([this, result, stop = progress.stop] {
                if (!stop.stop_requested())
                    m_state.run.setResult(std::move(*result));
            });
            const auto confirming = [&](double fraction, const std::string&) {
                progress.listener(fraction, tr("Confirming on the live model").toStdString());
            };
            result = std::make_shared<RunResult>(runJob(m_engines, input, options, {confirming, progress.stop}));
        }
        if (input.model.source) // only now, since the processes would compete with the run
            input.engineIn(m_engines).warmUp(input.model, progress);
        return [this, result] { m_state.run.setResult(std::move(*result)); };
    };
    m_jobs.start(tr("Running"), job, kind);
    emit started();
}

void RunController::applyFix(const Fix& fix)
{
    if (m_messages.attempt([&] { m_state.plan.append(fix, tr("apply a fix")); }) && canRunModel())
        run();
}

} // namespace halfwise
