#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "core/report/SearchReport.h"

namespace halfwise {

/// The last search for a plan, and which of its candidates the user has chosen.
class SearchState : public QObject
{
    Q_OBJECT

public:
    SearchState(const ModelState& modelState, PlanState& plan) : m_modelState(modelState), m_plan(plan) {}

    /// Returns the last search's report, or null if there is none. A running or cancelled search has no best plan.
    const SearchReport* report() const { return m_report.get(); }
    /// Returns the plans that the last search has tried, followed by those that it has only estimated.
    std::vector<const Candidate*> candidates() const;
    /// Returns the first of `candidates` that is equivalent to the current plan, or null if none is.
    const Candidate* candidateInUse() const;
    /// True if the user has made one of the last search's candidates the current plan.
    bool hasAdopted() const { return m_hasAdopted; }

    void setReport(SearchReport report);
    void addCandidate(Candidate candidate);
    /// Makes a search's candidate the current plan, as one undo step. Throws if that would change a pinned item.
    void adopt(const Candidate& candidate);
    void reset() { m_report.reset(); }

signals:
    void changed();

private:
    const ModelState& m_modelState;
    PlanState& m_plan;
    std::unique_ptr<SearchReport> m_report;
    bool m_hasAdopted = false;
};

} // namespace halfwise
