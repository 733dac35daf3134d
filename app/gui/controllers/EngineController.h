#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Connects to the engine that the user chooses, on this computer or on a server, and moves the open model there.
class EngineController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Chooses the engine that the command starts, if it answers, and then calls `moveModel`. "" is this computer's.
    void connectTo(const std::string& command);
    /// Has the chosen engine open the model on show, unless it already runs there. Then posts `news`, if there is any.
    void moveModel(const QString& news = {});

signals:
    /// Asks the main window for the engine dialog, filled in with this command.
    void dialogWanted(const QString& command);
    /// Asks the main window for the dialog that opens a model by its name.
    void nameWanted();
};

} // namespace halfwise
