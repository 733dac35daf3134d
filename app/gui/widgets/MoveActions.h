#pragma once

#include "app/gui/state/PlanState.h"
#include "app/gui/state/Selection.h"

#include <QAbstractItemView>

namespace halfwise {

/// Gives a view of items a context menu and keys for its selection. Each lane's key moves the selection to that lane, A
/// takes it out of autocast or puts it back, B selects it in every block, O shows its operations, and P pins or unpins
/// it.
void addMoveActions(QAbstractItemView& view, PlanState& plan, Selection& selection);

} // namespace halfwise
