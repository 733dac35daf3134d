#pragma once

#include "app/gui/Document.h"

#include <QAbstractItemView>

namespace halfwise {

/// Gives a view of items a context menu, and the keys 1 to 4, that do what dragging its selection to a lane does.
/// B selects it in every block, O shows its operations, and P pins it or frees it.
void addMoveActions(QAbstractItemView& view, Document& document);

} // namespace halfwise
