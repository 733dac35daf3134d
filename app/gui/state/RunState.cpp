#include "app/gui/state/RunState.h"

namespace halfwise {

RunState::RunState(const ModelState& modelState, const PlanState& plan, const SettingsState& settings,
                   const SearchState& search, NamedPlans& namedPlans)
    : m_modelState(modelState), m_plan(plan), m_settings(settings), m_search(search), m_namedPlans(namedPlans)
{
    connect(&plan, &PlanState::changed, this, &RunState::stalenessChanged);
    connect(&settings, &SettingsState::runChanged, this, [this] {
        if (m_modelState.tree())
            emit stalenessChanged();
    });
}

void RunState::reset()
{
    m_result.reset();
    m_preview.reset();
}

bool RunState::isCurrent(const RunResult& run) const
{
    // A record cannot run again, so the window's settings have no bearing on it.
    return run.provenance.isCurrent(m_plan.current(),
                                    m_modelState.isRecord() ? run.provenance.settings : m_settings.run());
}

QString RunState::staleness() const
{
    return !isStale()                                      ? QString()
           : shown()->provenance.matches(m_plan.current()) ? tr("The settings have changed since this run.")
           : m_modelState.isRecord()                       ? tr("The plan is no longer the one that was recorded.")
                                                           : tr("The plan has changed since this run.");
}

Verification RunState::verification() const
{
    return m_result && isCurrent(*m_result) ? m_result->report.verification : Verification();
}

JobInput RunState::jobInput() const
{
    JobInput input{m_modelState.model(), m_modelState.tree(), m_plan.current()};
    if (m_result && isCurrent(*m_result) &&
        !m_result->report.verification.isPending) // also while a preview hides that result
        input.repairs = m_result->report.repairs;
    else if (const Candidate* adopted = m_search.hasAdopted() ? m_search.candidateInUse() : nullptr;
             adopted && !adopted->batches.empty())
        input.repairs = adopted->repairs;
    return input;
}

void RunState::setResult(RunResult result)
{
    if (m_modelState.isRecord() || result.provenance.matches(m_settings.run()))
        m_namedPlans.updateFigures(result.provenance.plan, [&](PlanFigures& row) { row.take(result.report); });
    m_result = std::move(result);
    m_preview.reset();
    emit changed();
}

void RunState::setPreview(RunResult preview)
{
    m_preview = std::move(preview);
    emit changed();
}

void RunState::dropPreview()
{
    if (std::exchange(m_preview, std::nullopt))
        emit changed();
}

} // namespace halfwise
