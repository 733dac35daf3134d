#pragma once

#include "app/gui/state/SearchState.h"
#include "app/gui/state/SettingsState.h"
#include "app/gui/state/plan/NamedPlans.h"
#include "app/jobs/RunJob.h"

namespace halfwise {

/// The last run of the open model, and the preview of a run in progress.
class RunState : public QObject
{
    Q_OBJECT

public:
    RunState(const ModelState& modelState, const PlanState& plan, const SettingsState& settings,
             const SearchState& search, NamedPlans& namedPlans);

    /// Returns the last run, or null before the first run and while a newer run's partial results are shown.
    const RunResult* result() const { return m_result && !m_preview ? &*m_result : nullptr; }
    const RunReport* report() const { return result() ? &m_result->report : nullptr; }
    /// Returns the last run's report, or null if there is none or the plan or the settings have changed since.
    const RunReport* currentReport() const { return isStale() ? nullptr : report(); }
    /// Returns the report to plot: the partial one of a run in progress, or else the last run's, or else null.
    const RunReport* figures() const { return shown() ? &shown()->report : nullptr; }
    /// True if the plan or the run settings have changed since the run that the window shows.
    bool isStale() const { return shown() && !isCurrent(*shown()); }
    /// Returns a sentence that says why the run is stale, or "" if it is not.
    QString staleness() const;
    /// Returns how the current plan's run compared with the live model in PyTorch, or an empty result if not compared.
    Verification verification() const;
    /// Returns the open model and the current plan for a job, with the plan's repairs if a run or a search has found
    /// them.
    JobInput jobInput() const;

    void setResult(RunResult result);
    void setPreview(RunResult preview);
    /// Discards the partial results of a failed or cancelled run, so that the last finished run shows again.
    void dropPreview();
    void reset();

signals:
    void changed();
    /// Emitted after each change of the open model's plan or of the settings, since `isStale` may now differ.
    void stalenessChanged();

private:
    bool isCurrent(const RunResult& run) const;
    const std::optional<RunResult>& shown() const { return m_preview ? m_preview : m_result; }

    const ModelState& m_modelState;
    const PlanState& m_plan;
    const SettingsState& m_settings;
    const SearchState& m_search;
    NamedPlans& m_namedPlans;
    std::optional<RunResult> m_result;
    std::optional<RunResult> m_preview;
};

} // namespace halfwise
