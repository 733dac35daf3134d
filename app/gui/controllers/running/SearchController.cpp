#include "app/gui/controllers/running/SearchController.h"

#include "app/jobs/SearchJob.h"
#include "core/search/FormatChoice.h"

namespace halfwise {

void SearchController::search(SearchGoal goal)
{
    const ModuleTree& tree = *m_state.model.tree();
    if (goal.maxBytes && !goal.budget && !linearLayersOf(tree).empty() &&
        *goal.maxBytes < sumOfAll(tree, resolve(Plan::uniform(goal.target), tree)).allBytes())
        goal.budget.emplace();
    const SearchOptions options = SearchOptions::of(m_state.settings.run(), goal);
    const auto job = [this, options, input = m_state.run.jobInput()](const Progress& progress) {
        const auto show = [this](const Candidate& candidate) {
            post([this, candidate] { m_state.search.addCandidate(candidate); });
        };
        return [this, result = searchJob(m_engines, input, options, progress, show)] {
            m_state.search.setReport(result.report);
        };
    };
    m_jobs.start(tr("Searching"), job, JobQueue::Kind::Search);
    m_state.search.setReport({options});
    emit started(goal);
}

void SearchController::adopt(std::size_t candidate)
{
    m_messages.attempt([&] { m_state.search.adopt(*m_state.search.candidates().at(candidate)); });
}

void SearchController::estimateHarms()
{
    const std::vector<LowBitFormat> formats = m_state.plan.formatsToOffer();
    const HarmOptions options{m_state.settings.run(), {formats.begin(), formats.end()}};
    m_jobs.start(tr("Estimating"), [this, options, input = m_state.run.jobInput()](const Progress& progress) {
        return [this, result = formatsJob(m_engines, input, options, progress)] { m_state.harms.setResult(result); };
    });
}

} // namespace halfwise
