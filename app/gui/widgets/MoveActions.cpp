#include "app/gui/widgets/MoveActions.h"

#include "app/gui/widgets/Style.h"

#include <QDrag>
#include <QLabel>
#include <QMenu>

namespace halfwise {

void addFormatActions(QMenu& menu, const std::vector<LowBitFormat>& formats,
                      const std::function<void(LowBitFormat)>& choose)
{
    menu.setToolTipsVisible(true);
    for (const LowBitFormat& format : formats)
        menu.addAction(swatchIcon(laneColor(format)), qt(format.name()), &menu, [choose, format] { choose(format); })
            ->setToolTip(plainToolTip({format.description()}));
}

void addFormatMenu(QWidget& widget, const QString& title, const PlanState& plan,
                   const std::function<void(LowBitFormat)>& choose)
{
    auto* menu = new QMenu(title, &widget);
    menu->setObjectName("formatMenu");
    widget.addAction(menu->menuAction());
    QObject::connect(menu, &QMenu::aboutToShow, &plan, [menu, &plan, choose] {
        menu->clear();
        addFormatActions(*menu, plan.formatsToOffer(), choose);
    });
}

void addMoveActions(QAbstractItemView& view, PlanState& plan, Selection& selection)
{
    addMoveActions(view, plan, selection, [&view] { return selectedItems(view); });
}

void addMoveActions(QWidget& view, PlanState& plan, Selection& selection,
                    const std::function<std::vector<Item>()>& selected)
{
    view.setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto add = [&](const QString& text, int key, const auto& act) {
        QAction* action = view.addAction(text, key);
        action->setShortcutContext(Qt::WidgetShortcut);
        QObject::connect(action, &QAction::triggered, &plan, [selected, act] {
            if (const std::vector<Item> items = selected(); !items.empty())
                act(items);
        });
        return action;
    };
    for (const LaneStyle& lane : kLanes)
        add(QObject::tr("Move to %1").arg(qt(lane.precision.name())), lane.key,
            [&plan, &lane](const std::vector<Item>& items) { plan.move(items, lane.precision); });
    addFormatMenu(view, QObject::tr("Move to a Format"), plan, [selected, &plan](LowBitFormat format) {
        if (const std::vector<Item> items = selected(); !items.empty())
            plan.move(items, format);
    });
    QAction* autocast = add(QObject::tr("Turn Autocast Off or On"), Qt::Key_A,
                            [&plan](const std::vector<Item>& items) { plan.toggleAutocast(items); });
    const auto follow = [autocast, &plan] { autocast->setVisible(plan.current().autocast.has_value()); };
    follow();
    QObject::connect(&plan, &PlanState::changed, autocast, follow);
    QObject::connect(&plan, &PlanState::wasReset, autocast, follow);
    view.addAction(QString())->setSeparator(true);
    const auto ask = [&selection](void (Selection::*request)()) {
        return [&selection, request](const std::vector<Item>& items) {
            if (std::find(items.begin(), items.end(), selection.item()) == items.end())
                selection.select(items[0]);
            std::invoke(request, selection);
        };
    };
    add(QObject::tr("Select It in Every Block"), Qt::Key_B, ask(&Selection::everyBlockWanted));
    add(QObject::tr("Show Its Operations"), Qt::Key_O, ask(&Selection::operationsWanted));
    add(QObject::tr("Pin or Unpin for the Search"), Qt::Key_P,
        [&plan](const std::vector<Item>& items) { plan.togglePins(items); });
}

void dragToLanes(QWidget& view, const ModelState& modelState, const PlanState& plan, std::vector<Item> items)
{
    std::erase_if(items, [&](Item item) { return !plan.isMovable(item); });
    if (items.empty())
        return;
    QLabel label;
    label.setTextFormat(Qt::PlainText);
    label.setText(items.size() == 1 ? qt(modelState.nameOf(items[0])) : QObject::tr("%1 items").arg(items.size()));
    label.setContentsMargins(8, 3, 8, 3);
    QPalette colors = view.palette();
    colors.setColor(QPalette::Window, colors.color(QPalette::Highlight));
    colors.setColor(QPalette::WindowText, colors.color(QPalette::HighlightedText));
    label.setPalette(colors);
    label.setAutoFillBackground(true);

    auto* drag = new QDrag(&view);
    drag->setMimeData(packItems(std::move(items), modelState.generation()));
    drag->setPixmap(label.grab());
    drag->setHotSpot({-14, -14});
    drag->exec(Qt::CopyAction);
}

} // namespace halfwise
