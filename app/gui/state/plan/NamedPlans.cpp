#include "app/gui/state/plan/NamedPlans.h"

#include <fmt/core.h>

namespace halfwise {

void NamedPlans::reset(std::vector<NamedPlan> plans, std::vector<NamedPlan> saved)
{
    m_plans = std::move(plans);
    m_saved = std::move(saved);
}

void NamedPlans::replace(std::vector<NamedPlan> plans, const QString& description)
{
    const auto setTo = [this](std::vector<NamedPlan> list) {
        return [this, list = std::move(list)] {
            m_plans = list;
            emit changed();
        };
    };
    m_plan.pushUndoStep(description, setTo(std::move(plans)), setTo(m_plans));
}

std::string NamedPlans::freeName(const std::string& name) const
{
    std::string candidate = name;
    const auto hasIt = [&](const NamedPlan& named) { return named.name == candidate; };
    for (int number = 2; std::any_of(m_plans.begin(), m_plans.end(), hasIt); ++number)
        candidate = fmt::format("{} ({})", name, number);
    return candidate;
}

PlanFigures& NamedPlans::entryFor(const Plan& plan)
{
    const auto known = std::find_if(m_figures.begin(), m_figures.end(),
                                    [&](const auto& entry) { return entry.provenance.matches(plan); });
    if (known != m_figures.end())
        return *known;
    // The figures of unnamed plans are kept for a while, in case the user goes back to one.
    constexpr std::size_t kUnnamedKept = 100;
    const auto isUnnamed = [&](const auto& entry) {
        return std::none_of(m_plans.begin(), m_plans.end(),
                            [&](const NamedPlan& named) { return entry.provenance.matches(named.plan); });
    };
    if (m_figures.size() > m_plans.size() + kUnnamedKept)
        m_figures.erase(std::find_if(m_figures.begin(), m_figures.end(), isUnnamed));
    return m_figures.emplace_back(PlanFigures{.provenance = {plan}});
}

void NamedPlans::updateFigures(const Plan& plan, const std::function<void(PlanFigures&)>& update)
{
    update(entryFor(plan));
    emit changed();
}

std::vector<NamedPlan> NamedPlans::withCurrent() const
{
    const Plan& current = m_plan.current();
    std::vector<NamedPlan> all = m_plans;
    if (std::none_of(all.begin(), all.end(), [&](const NamedPlan& named) { return named.plan.runsLike(current); }))
        all.push_back({tr("(the current plan)").toStdString(), current});
    return all;
}

std::vector<PlanFigures> NamedPlans::figuresOf(const std::vector<NamedPlan>& plans) const
{
    const ModuleTree& tree = *m_modelState.tree();
    std::vector<PlanFigures> all;
    for (const NamedPlan& named : plans) {
        const auto known = std::find_if(m_figures.begin(), m_figures.end(),
                                        [&](const auto& entry) { return entry.provenance.matches(named.plan); });
        PlanFigures& figures = all.emplace_back(known == m_figures.end() ? PlanFigures() : *known);
        figures.name = named.name;
        figures.provenance = {named.plan};
        figures.bytes = sumOfAll(tree, resolve(named.plan, tree)).allBytes();
    }
    return all;
}

} // namespace halfwise
