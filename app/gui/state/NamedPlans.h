#pragma once

#include "app/jobs/CompareJob.h"

#include "app/gui/state/PlanState.h"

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
    /// Replaces the list as one undo step.
    void replace(std::vector<NamedPlan> plans, const QString& description);
    bool isSaved() const { return m_plans == m_saved; }
    void markSaved() { m_saved = m_plans; }
    /// Takes the named plans of a newly opened model.
    void reset(std::vector<NamedPlan> plans, bool areSaved);

    /// Returns a row of the comparison for each plan, with whatever has been measured of it.
    std::vector<PlanFigures> figuresOf(const std::vector<NamedPlan>& plans) const;
    /// Lets `update` change the figures that are kept for a plan.
    void updateFigures(const Plan& plan, const std::function<void(PlanFigures&)>& update);
    /// Drops all figures, which another model or other run settings have made stale.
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
