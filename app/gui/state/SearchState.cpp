#include "app/gui/state/SearchState.h"

namespace halfwise {
namespace {

std::vector<std::optional<LowBitFormat>> formatsByTensor(const Resolution& resolution)
{
    std::vector<std::optional<LowBitFormat>> formats(resolution.tensors.size());
    for (const auto& [weight, quantisation] : resolution.formats)
        formats[weight] = quantisation.format;
    return formats;
}

} // namespace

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
    if (m_report->options.goal.budget) { // such a search pins formats, and gives the whole model one dtype
        checkPins(Item::Kind::Tensor, formatsByTensor(m_plan.resolution()), formatsByTensor(after));
    } else {
        checkPins(Item::Kind::Module, m_plan.resolution().modules, after.modules);
        checkPins(Item::Kind::Tensor, m_plan.resolution().tensors, after.tensors);
    }
    m_hasAdopted = true;
    if (plan.runsLike(m_plan.current()))
        emit changed();
    else
        m_plan.replace(plan, tr("use a plan from the search"));
}

std::vector<const Candidate*> SearchState::candidates() const
{
    std::vector<const Candidate*> all;
    if (!m_report)
        return all;
    for (const std::vector<Candidate>* list : {&m_report->tried, &m_report->frontier}) {
        for (const Candidate& candidate : *list)
            all.push_back(&candidate);
    }
    return all;
}

const Candidate* SearchState::candidateInUse() const
{
    const Plan& current = m_plan.current();
    for (const Candidate* candidate : candidates()) {
        if (candidate->rules == current.rules && current.runsLike(candidate->planAfter({}).plan()))
            return candidate;
    }
    return nullptr;
}

} // namespace halfwise
