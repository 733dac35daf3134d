#pragma once

class QMainWindow;

namespace halfwise {

class Workspace;

/// Saves the window's geometry and the places of its docks and splitters in the preferences.
void saveLayout(const QMainWindow& window, const Workspace& workspace);
/// Restores what `saveLayout` saved. If nothing was saved, gives the window a size that suits the screen.
void restoreLayout(QMainWindow& window, Workspace& workspace);

} // namespace halfwise
