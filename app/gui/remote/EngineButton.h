#pragma once

#include "app/gui/controllers/opening/EngineController.h"
#include "app/gui/remote/EngineDialog.h"
#include "app/gui/state/ModelState.h"
#include "app/gui/state/SettingsState.h"

#include <QToolButton>

namespace halfwise {

/// Says in the status bar where the open model runs. A click asks for another engine.
class EngineButton : public QToolButton
{
    Q_OBJECT

public:
    EngineButton(const ModelState& modelState, const SettingsState& settings, EngineController& controller,
                 QWidget* parent = nullptr);

private:
    void refresh();
    void ask(const QString& command);

    const ModelState& m_modelState;
    const SettingsState& m_settings;
    EngineController& m_controller;
    EngineDialog* m_dialog = nullptr;
};

} // namespace halfwise
