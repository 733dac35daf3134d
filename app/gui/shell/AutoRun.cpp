#include "app/gui/shell/AutoRun.h"

#include "app/gui/state/Preferences.h"

namespace halfwise {

AutoRun::AutoRun(WindowState& state, RunController& runs, QObject& window)
    : m_state(state), m_runs(runs), m_action(new QAction(&window))
{
    m_action->setObjectName("autoRun");
    m_action->setText(tr("Run &After Each Edit"));
    m_action->setIconText(tr("Auto"));
    m_action->setToolTip(tr("Runs the model by itself after each edit."));
    m_action->setCheckable(true);
    m_action->setChecked(Preferences::value("run/automatic", true).toBool());
    m_pause.setSingleShot(true); // a job that the edit itself starts goes before the automatic run

    connect(m_action, &QAction::toggled, this, [this](bool isOn) {
        Preferences::setValue("run/automatic", isOn);
        requestRun();
    });
    connect(&state.model, &ModelState::opened, this, &AutoRun::requestRun);
    connect(&state.run, &RunState::stalenessChanged, this, [this] {
        if (!m_wanted.isCurrent(m_state.plan.current(), m_state.settings.run()))
            requestRun();
    });
    connect(&runs, &RunController::started, this, [this] { m_isWanted = false; });
    connect(&runs.jobs(), &JobQueue::busyChanged, &m_pause, qOverload<>(&QTimer::start));
    connect(&m_pause, &QTimer::timeout, this, &AutoRun::runIfWanted);
}

void AutoRun::requestRun()
{
    m_wanted = {m_state.plan.current(), m_state.settings.run()};
    m_isWanted = true;
    m_pause.start();
}

void AutoRun::runIfWanted()
{
    if (!m_isWanted || !m_action->isChecked() || (m_runs.jobs().isBusy() && !m_runs.jobs().isRunningModel()))
        return;
    m_isWanted = false;
    if (m_state.model.canRun() && (m_runs.jobs().isRunningModel() || !m_state.run.currentReport()))
        m_runs.runAutomatically();
}

} // namespace halfwise
