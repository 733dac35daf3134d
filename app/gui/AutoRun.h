#pragma once

#include "app/gui/Workflow.h"

#include <QAction>

namespace halfwise {

/// Runs the model once it is open and after each edit, as soon as no other job is under way.
class AutoRun : public QObject
{
public:
    /// `window` owns the action.
    AutoRun(Document& document, Workflow& workflow, QObject& window);

    /// Checked while it is on, which is remembered.
    QAction& action() { return *m_action; }

private:
    void want();
    void runIfWanted();

    Document& m_document;
    Workflow& m_workflow;
    QAction* m_action;
    QTimer m_pause;
    bool m_isWanted = false; ///< false again once a run has started, so that a failure is not repeated
    Plan m_plan;             ///< that of the last edit, with its settings
    RunOptions m_options;
};

} // namespace halfwise
