// The part of Workflow that searches for a plan.

#include "app/gui/Workflow.h"

#include "app/gui/Style.h"

namespace halfwise {

void Workflow::search(const SearchGoal& goal)
{
    const SearchOptions options = SearchOptions::of(m_options, goal);
    start(tr("Searching"), Job::Search,
          [=, this, model = m_document.model(), tree = m_document.tree(),
           plan = m_document.plan()](const Progress& progress) {
              throwIfReplaced(*tree);
              const SearchReport report =
                  m_runner.search(model, plan, options, false, progress, [this](const Candidate& candidate) {
                      QMetaObject::invokeMethod(
                          this, [this, candidate] { m_document.addCandidate(candidate); }, Qt::QueuedConnection);
                  });
              return [this, report] { m_document.setSearch(report); };
          });
    m_document.setSearch({options});
}

void Workflow::adopt(std::size_t candidate)
{
    try {
        m_document.adopt(m_document.search()->tried.at(candidate));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

} // namespace halfwise
