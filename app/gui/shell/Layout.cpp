#include "app/gui/shell/Layout.h"

#include "app/gui/shell/Workspace.h"
#include "app/gui/state/Preferences.h"

#include <QMainWindow>
#include <QScreen>
#include <QSplitter>

namespace halfwise {
namespace {

/// Returns the window's splitters by their keys in the preferences: the class of their panel, and their number in it.
QMap<QString, QSplitter*> splittersOf(const QMainWindow& window)
{
    QMap<QString, QSplitter*> named;
    QMap<QString, int> counts;
    for (QSplitter* splitter : window.centralWidget()->findChildren<QSplitter*>()) {
        const QObject* panel = splitter;
        while (!QByteArray(panel->metaObject()->className()).contains("::"))
            panel = panel->parent();
        const QString name = QString(panel->metaObject()->className()).section("::", -1);
        named.insert(QStringLiteral("layout/splitters/%1-%2").arg(name).arg(++counts[name]), splitter);
    }
    return named;
}

} // namespace

void saveLayout(const QMainWindow& window, const Workspace& workspace)
{
    Preferences::setValue("layout/geometry", window.saveGeometry());
    Preferences::setValue("layout/docks", workspace.saveDocks());
    Preferences::setValue("layout/closedDocks", workspace.closedDocks());
    for (const QSplitter* splitter : window.centralWidget()->findChildren<QSplitter*>())
        Preferences::setValue(splitter->objectName(), splitter->saveState());
}

void restoreLayout(QMainWindow& window, Workspace& workspace)
{
    if (!window.restoreGeometry(Preferences::value("layout/geometry").toByteArray())) {
        constexpr QSize kWanted(1560, 900);
        window.resize(kWanted.boundedTo(window.screen()->availableSize() * 0.9));
        if (window.size() != kWanted)
            window.setWindowState(Qt::WindowMaximized);
    }
    workspace.restoreDocks(Preferences::value("layout/docks").toByteArray(),
                           Preferences::value("layout/closedDocks").toStringList());
    for (const auto& [key, splitter] : splittersOf(window).toStdMap()) {
        splitter->restoreState(Preferences::value(key).toByteArray());
        // Stacked pages and tabs list their children in the order of their last showing, so the name is fixed now.
        splitter->setObjectName(key);
    }
}

} // namespace halfwise
