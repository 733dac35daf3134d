#pragma once

class QTreeView;

namespace halfwise {

/// Installs the delegates that draw the icons, dtype labels and size bars in a view of a ModuleTreeModel.
void installTreeDelegates(QTreeView& view);

} // namespace halfwise
