#include "app/gui/plans/PlanShelf.h"

#include "core/plan/Totals.h"

#include <fmt/core.h>

namespace halfwise {

void PlanShelf::reset(std::vector<NamedPlan> plans, bool areSaved)
{
    m_plans = std::move(plans);
    m_saved = areSaved ? m_plans : std::vector<NamedPlan>();
}

void PlanShelf::setPlans(std::vector<NamedPlan> plans)
{
    m_plans = std::move(plans);
    emit changed();
}

std::string PlanShelf::freeName(const std::string& name) const
{
    std::string candidate = name;
    const auto hasIt = [&](const NamedPlan& named) { return named.name == candidate; };
    for (int number = 2; std::any_of(m_plans.begin(), m_plans.end(), hasIt); ++number)
        candidate = fmt::format("{} ({})", name, number);
    return candidate;
}

PlanFigures& PlanShelf::entryFor(const Plan& plan)
{
    const auto known =
        std::find_if(m_figures.begin(), m_figures.end(), [&](const auto& entry) { return entry.first.runsLike(plan); });
    if (known != m_figures.end())
        return known->second;
    // Those of plans with no name are kept for a while, in case the user goes back to one.
    constexpr std::size_t kUnnamedKept = 100;
    const auto isUnnamed = [&](const auto& entry) {
        return std::none_of(m_plans.begin(), m_plans.end(),
                            [&](const NamedPlan& named) { return named.plan.runsLike(entry.first); });
    };
    if (m_figures.size() > m_plans.size() + kUnnamedKept)
        m_figures.erase(std::find_if(m_figures.begin(), m_figures.end(), isUnnamed));
    return m_figures.emplace_back(plan, PlanFigures()).second;
}

void PlanShelf::note(const Plan& plan, const RunReport& report)
{
    entryFor(plan).take(report);
    emit changed();
}

void PlanShelf::note(const Plan& plan, const GainReport& report)
{
    entryFor(plan).take(report);
    emit changed();
}

void PlanShelf::forgetFigures()
{
    m_figures.clear();
}

std::vector<NamedPlan> PlanShelf::withCurrent(const Plan& current) const
{
    std::vector<NamedPlan> all = m_plans;
    if (std::none_of(all.begin(), all.end(), [&](const NamedPlan& named) { return named.plan.runsLike(current); }))
        all.push_back({tr("(the current plan)").toStdString(), current});
    return all;
}

std::vector<PlanFigures> PlanShelf::figuresOf(const std::vector<NamedPlan>& plans, const ModuleTree& tree) const
{
    std::vector<PlanFigures> all;
    for (const NamedPlan& named : plans) {
        const auto known = std::find_if(m_figures.begin(), m_figures.end(),
                                        [&](const auto& entry) { return entry.first.runsLike(named.plan); });
        PlanFigures& figures = all.emplace_back(known == m_figures.end() ? PlanFigures() : known->second);
        figures.name = named.name;
        figures.bytes = sumOfAll(tree, resolve(named.plan, tree)).allBytes();
    }
    return all;
}

} // namespace halfwise
