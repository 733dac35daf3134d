#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Connects to the engine that the user chooses, on this computer or on a server, and moves the open model there.
class EngineController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Switches to the engine that this shell command starts ("" for the local one), and moves the open model there.
    void connectTo(const std::string& command);
    /// Reopens the open model on the chosen engine, unless it runs there already. Then shows any `news` to the user.
    void moveModel(const QString& news = {});

signals:
    /// Asks the main window for the engine dialog, filled in with this command.
    void dialogWanted(const QString& command);
    /// Asks the main window for the dialog that opens a model by its name.
    void nameWanted();
};

} // namespace halfwise
