#pragma once

#include "app/jobs/CompareJob.h"

#include "app/gui/state/plan/PlanState.h"

#include <deque>

namespace halfwise {

/// The plans that the user has named, and the figures that runs and benchmarks have given for any plan of the model.
class NamedPlans : public QObject
{
    Q_OBJECT

public:
    NamedPlans(const ModelState& modelState, PlanState& plan) : m_modelState(modelState), m_plan(plan) {}

    const std::vector<NamedPlan>& all() const { return m_plans; }
    /// Returns the named plans, followed by the current plan unless it is among them.
    std::vector<NamedPlan> withCurrent() const;
    /// Returns `name`, with a number added if a plan already has that name.
    std::string freeName(const std::string& name) const;
    /// Replaces all named plans as one undo step.
    void replace(std::vector<NamedPlan> plans, const QString& description);
    /// Returns the named plans as they were last saved.
    const std::vector<NamedPlan>& saved() const { return m_saved; }
    bool isSaved() const { return m_plans == m_saved; }
    void markSaved() { m_saved = m_plans; }
    /// Replaces the named plans, with no undo step, when another model is opened.
    void reset(std::vector<NamedPlan> plans, std::vector<NamedPlan> saved);

    /// Returns each plan's row for the Compare page: its size, and any results of its run and its benchmark.
    std::vector<PlanFigures> figuresOf(const std::vector<NamedPlan>& plans) const;
    /// Calls `update` to change the run and benchmark results that are stored for `plan`.
    void updateFigures(const Plan& plan, const std::function<void(PlanFigures&)>& update);
    /// Drops every plan's run and benchmark results. Call it when the open model or the run settings change.
    void clearFigures() { m_figures.clear(); }

signals:
    void changed();

private:
    PlanFigures& entryFor(const Plan& plan);

    const ModelState& m_modelState;
    PlanState& m_plan;
    std::vector<NamedPlan> m_plans;
    std::vector<NamedPlan> m_saved;
    std::deque<PlanFigures> m_figures;
};

} // namespace halfwise
