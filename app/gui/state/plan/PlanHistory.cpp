#include "app/gui/state/plan/PlanHistory.h"

namespace halfwise {

PlanHistory::PlanHistory(PlanState& plan, NamedPlans& namedPlans)
    : m_present(plan.undoStack().index()), m_clean(plan.undoStack().cleanIndex()), m_savedNamed(namedPlans.saved())
{
    const QSignalBlocker quietPlan(plan), quietNamed(namedPlans);
    QUndoStack& stack = plan.undoStack();
    for (int index = 0; index <= stack.count(); ++index) {
        stack.setIndex(index);
        m_steps.push_back({stack.undoText(), plan.current(), namedPlans.all()});
    }
    stack.setIndex(m_present);
}

PlanCarrier PlanHistory::carryOver(const ModuleTree& tree, const std::string& set)
{
    PlanCarrier present(tree, set);
    for (int index = 0; Step & step : m_steps) {
        PlanCarrier other(tree, set);
        PlanCarrier& carrier = index == m_present ? present : other;
        step.plan = carrier.carry(step.plan);
        step.named = carrier.carry(std::move(step.named));
        resolve(step.plan, tree);
        if (index++ == m_clean && carrier.hasLostAny())
            m_clean = -1;
    }
    m_savedNamed = PlanCarrier(tree, set).carry(std::move(m_savedNamed));
    return present;
}

void PlanHistory::restore(const ModuleTree& tree, PlanState& plan, NamedPlans& namedPlans) const
{
    const QSignalBlocker quietPlan(plan), quietNamed(namedPlans);
    QUndoStack& stack = plan.undoStack();
    plan.reset(m_steps[0].plan, resolve(m_steps[0].plan, tree));
    namedPlans.reset(m_steps[0].named, m_savedNamed);
    stack.resetClean();
    int present = 0;
    for (int index = 0; const Step& step : m_steps) {
        if (step.plan != plan.current() || step.named != namedPlans.all()) {
            stack.beginMacro(step.description);
            if (step.plan != plan.current())
                plan.replace(step.plan, step.description);
            if (step.named != namedPlans.all())
                namedPlans.replace(step.named, step.description);
            stack.endMacro();
        }
        if (index == m_clean)
            stack.setClean();
        if (index++ == m_present)
            present = stack.index();
    }
    stack.setIndex(present);
}

} // namespace halfwise
