#include "app/gui/remote/EngineButton.h"

#include "app/gui/Style.h"

namespace halfwise {

EngineButton::EngineButton(Document& document, Workflow& workflow, QWidget* parent)
    : QToolButton(parent), m_document(document), m_workflow(workflow)
{
    setObjectName("engineButton");
    connect(this, &QToolButton::clicked, this, [this] { ask(qt(m_workflow.engine())); });
    connect(&workflow, &Workflow::engineWanted, this, &EngineButton::ask);
    connect(&workflow, &Workflow::engineChanged, this, &EngineButton::refresh);
    connect(&workflow.jobs(), &JobRunner::busyChanged, this, &EngineButton::refresh);
    connect(&document, &Document::opened, this, &EngineButton::refresh);
    refresh();
}

void EngineButton::refresh()
{
    const std::string& chosen = m_workflow.engine();
    const Server server = m_document.canRun() ? m_document.model().server.value_or(Server()) : Server{chosen};
    const QString place = server.command.empty() ? tr("this computer")
                          : server.host.empty()  ? tr("a server")
                                                 : qt(server.host).replace('&', "&&");
    setText(tr("Runs on %1").arg(place));

    std::vector<std::string> lines{tr("Choose where the engine runs.").toStdString()};
    if (!server.command.empty())
        lines.push_back(server.command);
    if (server.command != chosen)
        lines.push_back(chosen.empty() ? tr("The next model opens on this computer.").toStdString()
                                       : tr("The next model opens through: %1").arg(qt(chosen)).toStdString());
    setToolTip(plainToolTip(lines));
    setEnabled(m_workflow.acceptsJobs());
}

void EngineButton::ask(const QString& command)
{
    if (!m_dialog) {
        m_dialog = new EngineDialog(window());
        connect(m_dialog, &QDialog::accepted, this,
                [this] { m_workflow.connectEngine(m_dialog->command().toStdString()); });
    }
    m_dialog->ask(command);
}

} // namespace halfwise
