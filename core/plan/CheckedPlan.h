#pragma once

#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// A plan that the engine has run on a model, with the repairs that the run needed. Editing `plan` gives a `Plan`,
/// which has to be checked again.
class CheckedPlan
{
public:
    CheckedPlan(Plan plan, std::vector<PlanRepair> repairs) : m_plan(std::move(plan)), m_repairs(std::move(repairs)) {}

    const Plan& plan() const { return m_plan; }
    const std::vector<PlanRepair>& repairs() const { return m_repairs; }

private:
    Plan m_plan;
    std::vector<PlanRepair> m_repairs;
};

/// The argument of the functions that write a plan into a file. They accept an unchecked plan too, since a bare
/// checkpoint cannot be run, and the file then says that its repairs are unknown.
struct PlanToWrite {
    PlanToWrite(Plan unchecked) : plan(std::move(unchecked)), repairs(plan.savedRepairs()) {}
    PlanToWrite(const CheckedPlan& checked) : plan(checked.plan()), repairs(checked.repairs()) {}

    Plan plan;
    std::optional<std::vector<PlanRepair>> repairs;
};

} // namespace halfwise
