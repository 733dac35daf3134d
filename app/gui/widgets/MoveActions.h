#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/state/plan/PlanState.h"

#include <QAbstractItemView>

namespace halfwise {

/// Gives a view of items a context menu and keys for its selection. Each lane's key moves the selection to that lane, A
/// takes it out of autocast or puts it back, B selects it in every block, O shows its operations, and P pins or unpins
/// it. A submenu moves it to a low-bit format.
void addMoveActions(QAbstractItemView& view, PlanState& plan, Selection& selection);
/// Gives the same menu and keys to a view that has no rows. `selected` returns the items that they act on.
void addMoveActions(QWidget& view, PlanState& plan, Selection& selection,
                    const std::function<std::vector<Item>()>& selected);

/// Drags those of the items that a plan can move, and returns when the drag ends. Only a small label goes with the
/// pointer, since a picture of the items would cover the lanes.
void dragToLanes(QWidget& view, const ModelState& modelState, const PlanState& plan, std::vector<Item> items);

/// Adds an entry for each format to a menu, with its colour and its description. `choose` gets the one that is clicked.
void addFormatActions(QMenu& menu, const std::vector<LowBitFormat>& formats,
                      const std::function<void(LowBitFormat)>& choose);
/// Adds a submenu to a widget's actions, which lists the formats on offer each time that it opens.
void addFormatMenu(QWidget& widget, const QString& title, const PlanState& plan,
                   const std::function<void(LowBitFormat)>& choose);

} // namespace halfwise
