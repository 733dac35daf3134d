#pragma once

class QWidget;

namespace halfwise {

/// Makes a widget fill its window between the menu bar and the status bar, or puts it back if it does so already. The
/// widget may stand in a layout, a splitter or a dock, and gets a `ParentChange` event each way. It also goes back on
/// Escape, by a button above it, and when the place that it came from is hidden.
void toggleFillWindow(QWidget& widget);
bool fillsWindow(const QWidget& widget);

} // namespace halfwise
