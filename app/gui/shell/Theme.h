#pragma once

class QMenu;

namespace halfwise {

/// Installs the application's widget style. Call it before any widget is created.
void installStyle();
/// Adds actions for the desktop's, the light and the dark theme to a menu, and applies the theme chosen last.
void addThemeActions(QMenu& menu);

} // namespace halfwise
