#include "app/gui/remote/EngineButton.h"

#include "app/gui/widgets/Style.h"

namespace halfwise {

EngineButton::EngineButton(const ModelState& modelState, const SettingsState& settings, EngineController& controller,
                           QWidget* parent)
    : QToolButton(parent), m_modelState(modelState), m_settings(settings), m_controller(controller)
{
    setObjectName("engineButton");
    connect(this, &QToolButton::clicked, this, [this] { ask(qt(m_settings.engine())); });
    connect(&controller, &EngineController::dialogWanted, this, &EngineButton::ask);
    connect(&settings, &SettingsState::engineChanged, this, &EngineButton::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &EngineButton::refresh);
    connect(&modelState, &ModelState::opened, this, &EngineButton::refresh);
    refresh();
}

void EngineButton::refresh()
{
    const std::string& chosen = m_settings.engine();
    const Server server = m_modelState.canRun() ? m_modelState.model().server.value_or(Server()) : Server{chosen};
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
    setEnabled(m_controller.jobs().acceptsJobs());
}

void EngineButton::ask(const QString& command)
{
    if (!m_dialog) {
        m_dialog = new EngineDialog(window());
        connect(m_dialog, &QDialog::accepted, this,
                [this] { m_controller.connectTo(m_dialog->command().toStdString()); });
    }
    m_dialog->ask(command);
}

} // namespace halfwise
