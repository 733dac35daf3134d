#pragma once

#include "app/gui/controllers/PlanController.h"
#include "app/gui/controllers/running/SearchController.h"
#include "app/gui/search/GoalBar.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/ModuleTable.h"

#include <QTextBrowser>

namespace halfwise {

/// The Find a Plan page, which starts a search and shows the plans tried and a chosen plan's results.
class SearchPanel : public QWidget
{
    Q_OBJECT

public:
    SearchPanel(WindowState& state, SearchController& controller, PlanController& plans, QWidget* parent = nullptr);

    void search();

signals:
    /// Asks for the current plan to be evaluated on the Quality page.
    void checkRequested();

private:
    void refresh();
    /// Returns the found plan that the user has adopted, or else the best one, or null.
    const Candidate* shownCandidate() const;
    void check();
    void showVerdict(const SearchReport& report);
    /// Shows the details of the search's candidate that matches the current plan, or else of its best candidate.
    void showCandidate(const SearchReport* report);

    WindowState& m_state;
    SearchController& m_controller;
    QPushButton* m_find = new QPushButton;
    QPushButton* m_check = new QPushButton;
    GoalBar* m_goal;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QTextBrowser* m_evidence = new QTextBrowser;
    ModuleTable* m_wide;
    /// The search's candidate plan whose fp32 modules are listed. The pointer is only compared, and may dangle.
    const Candidate* m_listed = nullptr;
};

} // namespace halfwise
