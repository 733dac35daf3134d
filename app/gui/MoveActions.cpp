#include "app/gui/MoveActions.h"

#include "app/gui/Style.h"

#include <QAction>
#include <QMimeData>

namespace halfwise {

void addMoveActions(QAbstractItemView& view, Document& document)
{
    view.setContextMenuPolicy(Qt::ActionsContextMenu);
    const auto add = [&](const QString& text, int key, const auto& act) {
        QAction* action = view.addAction(text, key);
        action->setShortcutContext(Qt::WidgetShortcut);
        QObject::connect(action, &QAction::triggered, &document, [&view, &document, act] {
            const std::unique_ptr<QMimeData> data(view.model()->mimeData(view.selectionModel()->selectedIndexes()));
            if (const std::vector<Item> items = unpackItems(data.get(), document.generation()); !items.empty())
                act(items);
        });
    };
    for (const DType dtype : kPlanDTypes)
        add(QObject::tr("Move to %1").arg(qt(dtypeName(dtype))), Qt::Key_1 + static_cast<int>(dtype),
            [&document, dtype](const std::vector<Item>& items) { document.move(items, dtype); });
    view.addAction(QString())->setSeparator(true);
    add(QObject::tr("Pin or Unpin for the Search"), Qt::Key_P,
        [&document](const std::vector<Item>& items) { document.togglePins(items); });
}

} // namespace halfwise
