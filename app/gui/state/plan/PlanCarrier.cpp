#include "app/gui/state/plan/PlanCarrier.h"

#include "app/gui/state/QtText.h"
#include "core/base/Text.h"
#include "core/plan/edits/CarryOver.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

constexpr std::size_t kRulesListed = 20;

} // namespace

Plan PlanCarrier::carry(const Plan& plan, const std::string& name)
{
    std::vector<std::string> unmatched;
    Plan carried = carriedOver(plan, m_tree, unmatched, m_set);
    const std::set<std::string> lost(unmatched.begin(), unmatched.end());
    const std::string place = name.empty() ? "" : fmt::format(" in '{}'", name);
    auto kept = carried.rules.begin(); // the rules that fit stay in their order
    for (const Rule& rule : plan.rules) {
        if (lost.contains(rule.match))
            m_lost.push_back(fmt::format("{}={}{}", rule.match, rule.precision.name(), place));
        else if (const std::string& match = (kept++)->match; match != rule.match)
            m_renamed.push_back(fmt::format("{} is now {}{}", rule.match, match, place));
    }
    for (const std::string& pin : plan.pins) {
        if (lost.contains(pin))
            m_lost.push_back(fmt::format("the pin on {}{}", pin, place));
    }
    return carried;
}

std::vector<NamedPlan> PlanCarrier::carry(std::vector<NamedPlan> plans)
{
    for (NamedPlan& named : plans)
        named.plan = carry(named.plan, named.name);
    return plans;
}

QString PlanCarrier::lostText() const
{
    return m_lost.empty()
               ? QString()
               : tr("%1 could not be carried over, since the model has no such names: %2.")
                     .arg(qt(formatCount(m_lost.size(), "rule", "rules")), qt(listing(m_lost, kRulesListed)));
}

QString PlanCarrier::renamedText() const
{
    return m_renamed.empty()
               ? QString()
               : tr("The rules follow the model's new names: %1.").arg(qt(listing(m_renamed, kRulesListed)));
}

} // namespace halfwise
