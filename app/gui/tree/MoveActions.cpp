#include "app/gui/tree/MoveActions.h"

#include "app/gui/Style.h"

#include <QAction>

namespace halfwise {

void addMoveActions(QAbstractItemView& view, Document& document)
{
    view.setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto add = [&](const QString& text, int key, const auto& act) {
        QAction* action = view.addAction(text, key);
        action->setShortcutContext(Qt::WidgetShortcut);
        QObject::connect(action, &QAction::triggered, &document, [&view, act] {
            if (const std::vector<Item> items = selectedItems(view); !items.empty())
                act(items);
        });
    };
    for (const LaneStyle& lane : kLanes)
        add(QObject::tr("Move to %1").arg(qt(lane.precision.name())), lane.key,
            [&document, &lane](const std::vector<Item>& items) { document.move(items, lane.precision); });
    view.addAction(QString())->setSeparator(true);
    const auto ask = [&document](void (Document::*request)()) {
        return [&document, request](const std::vector<Item>& items) {
            if (std::find(items.begin(), items.end(), document.selection()) == items.end())
                document.select(items[0]);
            std::invoke(request, document);
        };
    };
    add(QObject::tr("Select It in Every Block"), Qt::Key_B, ask(&Document::everyBlockWanted));
    add(QObject::tr("Show Its Operations"), Qt::Key_O, ask(&Document::operationsWanted));
    add(QObject::tr("Pin or Unpin for the Search"), Qt::Key_P,
        [&document](const std::vector<Item>& items) { document.togglePins(items); });
}

} // namespace halfwise
