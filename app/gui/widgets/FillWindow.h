#pragma once

class QWidget;

namespace halfwise {

/// Makes a widget cover the nearest `QMainWindow` around it, or puts it back if it does so already. In the workspace
/// that is the area of the pages and docks, so the verdict and the lanes stay in sight. The widget may stand in a
/// layout, a splitter or a dock, and gets a `ParentChange` event each way. It also goes back on Escape, by a button
/// above it, and when the place that it came from is hidden.
void toggleFillWindow(QWidget& widget);
bool fillsWindow(const QWidget& widget);

} // namespace halfwise
