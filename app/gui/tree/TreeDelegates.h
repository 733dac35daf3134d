#pragma once

class QFontMetrics;
class QModelIndex;
class QTreeView;

namespace halfwise {

/// Installs the delegates that draw the icons, dtype labels and size bars in a view of a ModuleTreeModel.
void installTreeDelegates(QTreeView& view);
/// Returns the width that a cell of the Name column needs for its text and its icons.
int widthOfName(const QModelIndex& index, const QFontMetrics& metrics);

} // namespace halfwise
