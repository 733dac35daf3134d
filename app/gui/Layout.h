#pragma once

class QMainWindow;

namespace halfwise {

/// The window's size and place, and those of the splitters in it.
void saveLayout(const QMainWindow& window);
/// If none was saved, the window gets a size that suits the screen.
void restoreLayout(QMainWindow& window);

} // namespace halfwise
