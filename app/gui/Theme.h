#pragma once

class QMenu;

namespace halfwise {

/// Before any widget is made.
void installStyle();
/// Adds the choice between the desktop's colours, light and dark, and applies the one that was made last.
void addThemeActions(QMenu& menu);

} // namespace halfwise
