#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/jobs/BenchmarkJob.h"

namespace halfwise {

/// The last benchmark of the open model: a plan's time and peak memory, beside those of fp32 and autocast.
class BenchmarkState : public QObject
{
    Q_OBJECT

public:
    explicit BenchmarkState(const PlanState& plan) : m_plan(plan) {}

    /// Returns the last benchmark's report, or null before the first benchmark.
    const BenchmarkReport* report() const { return m_result ? &m_result->report : nullptr; }
    bool isStale() const { return m_result && !m_result->provenance.matches(m_plan.current()); }

    void setResult(BenchmarkResult result)
    {
        m_result = std::move(result);
        emit changed();
    }
    void reset() { m_result.reset(); }

signals:
    void changed();

private:
    const PlanState& m_plan;
    std::optional<BenchmarkResult> m_result;
};

} // namespace halfwise
