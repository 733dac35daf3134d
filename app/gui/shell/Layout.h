#pragma once

class QMainWindow;

namespace halfwise {

/// Saves the window's geometry and the positions of its splitters in the preferences.
void saveLayout(const QMainWindow& window);
/// Restores what `saveLayout` saved. If nothing was saved, gives the window a size that suits the screen.
void restoreLayout(QMainWindow& window);

} // namespace halfwise
