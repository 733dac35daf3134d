#pragma once

class QTreeView;

namespace halfwise {

/// Has a view of a ModuleTreeModel draw its marks, chips and bars.
void installTreeDelegates(QTreeView& view);

} // namespace halfwise
