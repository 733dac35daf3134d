#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Workflow.h"
#include "app/gui/results/ModuleTable.h"
#include "app/gui/search/GoalBar.h"

#include <QTextBrowser>

namespace halfwise {

/// Starts a search, and shows the plans that it tried, with the wide modules of one of them.
class SearchPanel : public QWidget
{
    Q_OBJECT

public:
    SearchPanel(Document& document, Workflow& workflow, QWidget* parent = nullptr);

    void search();

private:
    void refresh();
    void showVerdict(const SearchReport& report);
    /// The one in use, or else the best.
    void showCandidate(const SearchReport* report);

    Document& m_document;
    Workflow& m_workflow;
    QPushButton* m_find = new QPushButton;
    GoalBar* m_goal = new GoalBar;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QTextBrowser* m_evidence = new QTextBrowser;
    ModuleTable* m_wide;
    const Candidate* m_listed = nullptr; ///< only to tell whether the table is up to date
};

} // namespace halfwise
