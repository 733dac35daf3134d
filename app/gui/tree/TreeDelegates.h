#pragma once

class QFontMetrics;
class QModelIndex;
class QTreeView;

namespace halfwise {

struct Mixture;

/// Installs the delegates that draw the icons and the chips in a view of a ModuleTreeModel.
void installTreeDelegates(QTreeView& view);
/// Returns the width that a cell of the Name column needs for its text and its icons.
int widthOfName(const QModelIndex& index, const QFontMetrics& metrics);
/// Returns the width that a chip needs in the Dtype column.
int widthOfChip(const Mixture& mixture, const QFontMetrics& metrics);

} // namespace halfwise
