#include "app/gui/state/SearchState.h"

namespace halfwise {

void SearchState::setReport(SearchReport report)
{
    m_hasAdopted = m_hasAdopted && report.best;
    m_report = std::make_unique<SearchReport>(std::move(report));
    emit changed();
}

void SearchState::addCandidate(Candidate candidate)
{
    m_report->tried.push_back(std::move(candidate));
    emit changed();
}

void SearchState::adopt(const Candidate& candidate)
{
    const Plan plan = candidate.planAfter(m_plan.current()).plan();
    const Resolution after = resolve(plan, *m_modelState.tree());
    const auto checkPins = [this](Item::Kind kind, const auto& now, const auto& then) {
        for (std::size_t index = 0; index < now.size(); ++index) {
            if (m_plan.isPinned({kind, index}) && now[index] != then[index])
                throw badInput("That plan would move {}, which is pinned as it is now. Search again, or unpin it.",
                               m_modelState.nameOf({kind, index}));
        }
    };
    checkPins(Item::Kind::Module, m_plan.resolution().modules, after.modules);
    checkPins(Item::Kind::Tensor, m_plan.resolution().tensors, after.tensors);
    m_hasAdopted = true;
    if (plan.runsLike(m_plan.current()))
        emit changed();
    else
        m_plan.replace(plan, tr("use a plan from the search"));
}

const Candidate* SearchState::candidateInUse() const
{
    if (!m_report)
        return nullptr;
    const auto found = std::find_if(m_report->tried.begin(), m_report->tried.end(), [&](const Candidate& candidate) {
        return m_plan.current().runsLike({candidate.rules});
    });
    return found == m_report->tried.end() ? nullptr : &*found;
}

} // namespace halfwise
