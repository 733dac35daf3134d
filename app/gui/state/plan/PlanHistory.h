#pragma once

#include "app/gui/state/plan/NamedPlans.h"
#include "app/gui/state/plan/PlanCarrier.h"

namespace halfwise {

/// A copy of the undo history as plain values: the plan and the named plans after each step. Unlike the undo stack, it
/// can be fitted to another capture of the model.
class PlanHistory
{
public:
    /// Reads the history by stepping through it. The plans end as they began, and signal no change.
    PlanHistory(PlanState& plan, NamedPlans& namedPlans);

    /// Fits the plans of every step to `tree`, and returns the account of the present step. Throws if one cannot be
    /// fitted.
    PlanCarrier carryOver(const ModuleTree& tree, const std::string& set);
    /// Replaces the plans and the undo history with this one, leaving out steps that no longer change anything. The
    /// open model must have `tree`, and the plans signal no change.
    void restore(const ModuleTree& tree, PlanState& plan, NamedPlans& namedPlans) const;

private:
    struct Step {
        QString description;
        Plan plan;
        std::vector<NamedPlan> named;
    };

    std::vector<Step> m_steps; ///< The first one is the state before any edit.
    int m_present;
    int m_clean; ///< The step whose plan is saved, or -1.
    std::vector<NamedPlan> m_savedNamed;
};

} // namespace halfwise
