#pragma once

#include "app/gui/state/NamedPlans.h"
#include "app/gui/state/SearchState.h"
#include "app/gui/state/SettingsState.h"
#include "app/jobs/RunJob.h"

namespace halfwise {

/// The last run of the open model, the preview of a run in progress, and the last verification.
class RunState : public QObject
{
    Q_OBJECT

public:
    RunState(const ModelState& modelState, const PlanState& plan, const SettingsState& settings,
             const SearchState& search, NamedPlans& namedPlans);

    /// Returns the last run, or null before the first one and while a preview takes its place.
    const RunResult* result() const { return m_result && !m_preview ? &*m_result : nullptr; }
    const RunReport* report() const { return result() ? &m_result->report : nullptr; }
    /// Returns the report of the last run if it is not stale, and otherwise null.
    const RunReport* currentReport() const { return isStale() ? nullptr : report(); }
    /// Returns what the plots show: the preview of a run whose findings are still to come, or else the last report.
    const RunReport* figures() const { return shown() ? &shown()->report : nullptr; }
    /// True if the plan or the settings are no longer those that made `figures`.
    bool isStale() const { return shown() && !isCurrent(*shown()); }
    /// Returns a sentence that says why the run is stale, or "" if it is not.
    QString staleness() const;
    /// Returns the verification of the current plan, which is empty if that plan has not been verified.
    Verification verification() const;
    /// Returns the open model and the current plan for a job, with the plan's repairs if a run or a search has found
    /// them.
    JobInput jobInput() const;

    void setResult(RunResult result);
    void setPreview(RunResult preview);
    /// Brings back the last run, after the run that sent a preview has failed or been cancelled.
    void dropPreview();
    void setVerification(const JobResult<Verification>& verified);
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
    JobResult<Verification> m_verified;
};

} // namespace halfwise
