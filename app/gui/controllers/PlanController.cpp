#include "app/gui/controllers/PlanController.h"

#include "app/jobs/SaveJob.h"

namespace halfwise {

void PlanController::applyPreset(Preset preset)
{
    m_messages.attempt([&] {
        Plan plan = m_state.plan.current();
        halfwise::applyPreset(preset, *m_state.model.tree(), plan);
        plan = m_state.plan.withoutUnmatchedInputs(std::move(plan));
        if (!plan.runsLike(m_state.plan.current()))
            m_state.plan.replace(plan, tr("apply a preset"));
    });
}

void PlanController::load(const QString& path)
{
    m_messages.attempt([&] { m_state.plan.replace(Plan::load(path.toStdString()), tr("load a plan")); });
}

void PlanController::save(const QString& path)
{
    m_messages.attempt([&] {
        savePlan(m_state.run.jobInput().planToWrite(), *m_state.model.tree(), path.toStdString(), m_state.inputFiles());
        m_state.project.markPlanWritten();
        m_messages.succeed(tr("Saved the plan as %1.").arg(fileNameOf(path)));
    });
}

} // namespace halfwise
