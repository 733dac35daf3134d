#pragma once

#include "app/gui/controllers/running/RunController.h"
#include "app/gui/state/WindowState.h"

#include <QAction>
#include <QTimer>

namespace halfwise {

/// Runs the model once it is open and after each edit, as soon as no other job is under way.
class AutoRun : public QObject
{
public:
    /// Starts watching `state` for edits that call for a run. `window` owns the action that turns automatic runs off.
    AutoRun(WindowState& state, RunController& runs, QObject& window);

    /// Returns the action that is checked while automatic runs are on. The preferences keep that choice.
    QAction& action() { return *m_action; }

private:
    void requestRun();
    void runIfWanted();

    WindowState& m_state;
    RunController& m_runs;
    QAction* m_action;
    QTimer m_pause;
    bool m_isWanted = false; ///< True if an automatic run is due. Cleared when a run starts, even if it then fails.
    Provenance m_wanted;     ///< The plan and the settings for which an automatic run was last due.
};

} // namespace halfwise
