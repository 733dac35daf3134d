#pragma once

#include "app/gui/state/SettingsState.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/jobs/EvaluateJob.h"

namespace halfwise {

/// The measure that the user judges plans by, and the last evaluation of the open model.
class QualityState : public QObject
{
    Q_OBJECT

public:
    using Result = std::shared_ptr<const JobResult<EvaluationReport>>;

    QualityState(const PlanState& plan, const SettingsState& settings) : m_plan(plan), m_settings(settings) {}

    const Measure& measure() const { return m_measure; }
    void setMeasure(const Measure& measure)
    {
        if (std::exchange(m_measure, measure) != measure)
            emit measureChanged();
    }

    /// Returns the last evaluation, which may still be growing, or null if there is none.
    const Result& result() const { return m_result; }
    bool isStale() const { return m_result && !m_result->provenance.isCurrent(m_plan.current(), m_settings.run()); }
    void setResult(Result result)
    {
        m_result = std::move(result);
        emit changed();
    }
    void reset() { m_result.reset(); }

signals:
    void changed();
    void measureChanged();

private:
    const PlanState& m_plan;
    const SettingsState& m_settings;
    Measure m_measure;
    Result m_result;
};

} // namespace halfwise
