#pragma once

#include "app/gui/shell/Pages.h"

#include <QToolBar>

namespace halfwise {

/// The row of the user's steps, from opening to exporting, and the commands and settings that all steps need.
class ToolBar : public QToolBar
{
    Q_OBJECT

public:
    /// The menus of `window` must have their actions already.
    ToolBar(const QWidget& window, WindowState& state, PlanController& plans, Pages& pages);

private:
    void addMenuAction(const char* name);
    void addSteps(Pages& pages);
    void addAutocast(const ModelState& modelState, PlanState& plan);
    void addRunning();
    void addSettings(WindowState& state, PlanController& plans);

    const QWidget& m_window;
};

} // namespace halfwise
