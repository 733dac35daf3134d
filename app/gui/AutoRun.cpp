#include "app/gui/AutoRun.h"

#include "app/gui/Settings.h"

namespace halfwise {

AutoRun::AutoRun(Document& document, Workflow& workflow, QObject& window)
    : m_document(document), m_workflow(workflow), m_action(new QAction(&window))
{
    m_action->setObjectName("autoRun");
    m_action->setText(tr("Run &After Each Edit"));
    m_action->setIconText(tr("Auto"));
    m_action->setToolTip(tr("Runs the model by itself after each edit."));
    m_action->setCheckable(true);
    m_action->setChecked(Settings().value("run/automatic", true).toBool());
    m_pause.setSingleShot(true); // with no delay: whatever else the edit starts comes first

    connect(m_action, &QAction::toggled, this, [this](bool isOn) {
        Settings().setValue("run/automatic", isOn);
        want();
    });
    connect(&document, &Document::opened, this, &AutoRun::want);
    connect(&document, &Document::planChanged, this, [this] {
        if (!m_document.plan().runsLike(m_plan) || !m_document.runOptions().runsLike(m_options))
            want();
    });
    connect(&workflow, &Workflow::runStarted, this, [this] { m_isWanted = false; });
    connect(&workflow.jobs(), &JobRunner::busyChanged, &m_pause, qOverload<>(&QTimer::start));
    connect(&m_pause, &QTimer::timeout, this, &AutoRun::runIfWanted);
}

void AutoRun::want()
{
    m_plan = m_document.plan();
    m_options = m_document.runOptions();
    m_isWanted = true;
    m_pause.start();
}

void AutoRun::runIfWanted()
{
    if (!m_isWanted || !m_action->isChecked() || (m_workflow.jobs().isBusy() && !m_workflow.isRunning()))
        return;
    m_isWanted = false;
    if (m_document.canRun() && (m_workflow.isRunning() || !m_document.report() || m_document.isReportStale()))
        m_workflow.runUnasked();
}

} // namespace halfwise
