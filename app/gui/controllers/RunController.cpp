#include "app/gui/controllers/RunController.h"

namespace halfwise {

RunController::RunController(const Context& context) : Controller(context)
{
    for (const auto end : {&JobQueue::aboutToStart, &JobQueue::cancelled})
        connect(&m_jobs, end, &m_state.run, &RunState::dropPreview);
    connect(&m_jobs, &JobQueue::failed, &m_state.run, &RunState::dropPreview);
}

void RunController::start(bool verifies, JobQueue::Kind kind)
{
    const auto job = [this, verifies, input = m_state.run.jobInput(), options = optionsFor(m_state.settings.run()),
                      known = m_state.run.verification()](const Progress& progress) {
        // A completion is copied on its way to the window's thread, and a report can be large.
        const auto showPreview = [&](RunResult preview) {
            post([this, shared = std::make_shared<RunResult>(std::move(preview)), stop = progress.stop] {
                if (!stop.stop_requested())
                    m_state.run.setPreview(std::move(*shared));
            });
        };
        const auto result =
            std::make_shared<RunResult>(verifies ? verifiedRunJob(m_engines, input, options, progress)
                                                 : runJob(m_engines, input, options, progress, showPreview));
        if (!verifies)
            result->report.verification = known;
        return [this, result] { m_state.run.setResult(std::move(*result)); };
    };
    m_jobs.start(verifies ? tr("Verifying") : tr("Running"), job, kind);
    emit started();
}

void RunController::applyFix(const Fix& fix)
{
    m_state.plan.append(fix, tr("apply a fix"));
    if (canRunModel())
        run();
}

} // namespace halfwise
