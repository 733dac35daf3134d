#pragma once

#include "app/gui/lanes/Lane.h"
#include "app/gui/shell/MainWindow.h"
#include "app/gui/shell/Pages.h"
#include "app/gui/state/Preferences.h"
#include "app/gui/tree/ModuleTreeView.h"
#include "app/gui/widgets/Style.h"
#include "app/process/Installation.h"
#include "tests/gui/Suites.h"

#include <QAbstractItemModelTester>
#include <QAction>
#include <QFileDialog>
#include <QLineEdit>
#include <QMimeData>
#include <QSettings>
#include <QTableView>
#include <QTemporaryDir>
#include <QTest>

namespace halfwise::test {

/// Settings and recovery files in a folder of their own, which windows share while any is open. Runs wait to be asked.
class Home
{
public:
    Home()
    {
        static std::weak_ptr<Folder> shared;
        if ((m_folder = shared.lock()))
            return;
        shared = m_folder = std::make_shared<Folder>();
        qputenv("XDG_DATA_HOME", path().toUtf8());
        QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, path());
        m_folder->preferences.emplace();
        Preferences::setValue("run/automatic", false);
    }

    QString path() const { return m_folder->files.path(); }

private:
    struct Folder {
        QTemporaryDir files;
        std::optional<Preferences::File> preferences;
    };

    std::shared_ptr<Folder> m_folder;
};

/// The real window, with what a user can do to it. Every item model runs under Qt's tester.
class WindowDriver
{
public:
    WindowDriver()
    {
        for (const QAbstractItemView* view : window.centralWidget()->findChildren<QAbstractItemView*>()) {
            new QAbstractItemModelTester(view->model(), &m_testers);
            if (const auto* proxy = qobject_cast<QAbstractProxyModel*>(view->model()))
                new QAbstractItemModelTester(proxy->sourceModel(), &m_testers);
        }
        window.showNormal();
        window.resize(1366, 740);
        window.activateWindow();
        static_cast<void>(QTest::qWaitForWindowActive(&window));
        finishFileTasks();
    }

    template <class T>
    T& part(const QString& name = {})
    {
        T* found = window.findChild<T*>(name);
        if (!found)
            qFatal("The window has no %s named '%s'.", T::staticMetaObject.className(), qPrintable(name));
        return *found;
    }

    /// Waits for the work on files that is no job, such as that before a dialog proposes a name.
    static bool finishFileTasks()
    {
        return QTest::qWaitFor([] { return !FileTasks::isAnyBusy(); }, 120000);
    }

    bool settle()
    {
        int idleRounds = 0; // one job may set off another, a round of events later
        const auto staysIdle = [&] {
            idleRounds = window.controllers().jobs.isBusy() || FileTasks::isAnyBusy() ? 0 : idleRounds + 1;
            return idleRounds > 3;
        };
        return QTest::qWaitFor(staysIdle, 120000);
    }

    bool openExample()
    {
        window.controllers().opening.open({examplePath()});
        return settle();
    }

    bool trigger(const QString& action)
    {
        part<QAction>(action).trigger();
        return settle();
    }

    /// Triggers an action that asks for a file, and types the path into its dialog.
    bool chooseFile(const QString& action, const std::filesystem::path& path)
    {
        part<QAction>(action).trigger();
        return enter("fileNameEdit", QString::fromStdString(path));
    }

    bool exportTo(const std::filesystem::path& path)
    {
        part<QAction>("export").trigger();
        return enter("exportPath", QString::fromStdString(path));
    }

    /// Puts the text into a field, and presses Enter.
    bool enter(const QString& name, const QString& text)
    {
        finishFileTasks();
        auto& field = part<QLineEdit>(name);
        field.setText(text);
        finishFileTasks();
        QTest::keyClick(&field, Qt::Key_Return);
        QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
        return settle();
    }

    /// Clicks the tree's row for a dotted name.
    QAbstractItemView& clickInTree(const QString& name, Qt::KeyboardModifiers modifiers = {})
    {
        auto& tree = part<ModuleTreeView>();
        QModelIndex index = tree.model()->index(0, 0);
        for (const QString& step : name.split('.', Qt::SkipEmptyParts))
            index = tree.model()
                        ->match(tree.model()->index(0, 0, index), Qt::DisplayRole, step, 1, Qt::MatchExactly)
                        .value(0);
        return click(tree, index, modifiers);
    }

    QAbstractItemView& clickInLane(const QString& dtype, const QString& text)
    {
        QTableView& list = listOf(dtype);
        if (!list.isVisible())
            QTest::mouseClick(&part<Lane>(dtype + "Lane"), Qt::LeftButton);
        return click(list, list.model()->index(static_cast<int>(rowsOf(dtype).indexOf(text)), 0), {});
    }

    /// Delivers a view's selection to a lane. With no display Qt has no drag loop, so this sends what that loop would.
    bool drop(QAbstractItemView& from, const QString& dtype)
    {
        const QModelIndexList selected = from.selectionModel()->selectedIndexes();
        if (!from.dragEnabled() || selected.isEmpty() || !selected[0].flags().testFlag(Qt::ItemIsDragEnabled))
            return false;
        const std::unique_ptr<QMimeData> data(from.model()->mimeData(selected));
        const auto& lane = part<Lane>(dtype + "Lane");
        const QPoint place = lane.mapTo(&window, lane.rect().center());
        QDragEnterEvent enter(place, Qt::CopyAction, data.get(), Qt::LeftButton, {});
        QDropEvent drop(place, Qt::CopyAction, data.get(), Qt::LeftButton, {});
        QCoreApplication::sendEvent(window.windowHandle(), &enter);
        return enter.isAccepted() && QCoreApplication::sendEvent(window.windowHandle(), &drop) && drop.isAccepted();
    }

    static QStringList cellsOf(const QAbstractItemView& view, int column = 0, const QModelIndex& parent = {})
    {
        QStringList cells;
        for (int row = 0; row < view.model()->rowCount(parent); ++row)
            cells += view.model()->index(row, column, parent).data().toString();
        return cells;
    }

    QStringList rowsOf(const QString& dtype) { return cellsOf(listOf(dtype)); }

    QStringList rules()
    {
        QStringList texts;
        for (const Rule& rule : window.state().plan.current().rules)
            texts += qt(rule.match) + '=' + qt(rule.precision.name());
        return texts;
    }

    QString message() { return part<Banner>("messages").isVisible() ? part<Banner>("messages").text() : QString(); }

    void turnTo(const QString& title)
    {
        for (QAction* action : part<Pages>().findChildren<QAction*>(Qt::FindDirectChildrenOnly)) {
            if (action->text().remove('&') == title)
                action->trigger();
        }
        QCoreApplication::processEvents();
    }

    /// A shortcut reaches only the widget that has the focus.
    bool press(QWidget& widget, Qt::Key key, Qt::KeyboardModifiers modifiers = {})
    {
        window.activateWindow();
        widget.setFocus();
        if (!QTest::qWaitFor([&] { return widget.hasFocus(); }))
            return false;
        QTest::keyClick(&widget, key, modifiers);
        return settle();
    }

    QString totalOf(const QString& dtype) { return part<Lane>(dtype + "Lane").findChild<QLabel*>("total")->text(); }

    /// A column of the tree's current row.
    QString current(int column)
    {
        return part<ModuleTreeView>().currentIndex().siblingAtColumn(column).data().toString();
    }

    Home home;
    MainWindow window;

private:
    QObject m_testers; ///< they go first, since Qt's list widget resets its model while it is destroyed

    QTableView& listOf(const QString& dtype) { return part<QTableView>(dtype + "LaneRows"); }

    static QAbstractItemView& click(QAbstractItemView& view, const QModelIndex& index, Qt::KeyboardModifiers modifiers)
    {
        QCoreApplication::processEvents();
        view.scrollTo(index);
        QTest::mouseClick(view.viewport(), Qt::LeftButton, modifiers, view.visualRect(index).center());
        return view;
    }
};

} // namespace halfwise::test
