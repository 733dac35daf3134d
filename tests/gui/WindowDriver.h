#pragma once

#include "app/client/Installation.h"
#include "app/gui/Lane.h"
#include "app/gui/MainWindow.h"
#include "app/gui/ModuleTreeView.h"

#include <QAbstractItemModelTester>
#include <QAction>
#include <QFileDialog>
#include <QLineEdit>
#include <QMimeData>
#include <QTest>

namespace halfwise::test {

/// The real window, with what a user can do to it. Every item model runs under Qt's tester.
class WindowDriver
{
public:
    WindowDriver()
    {
        for (const QAbstractItemView* view : window.centralWidget()->findChildren<QAbstractItemView*>())
            new QAbstractItemModelTester(view->model(), view->model());
        window.show();
        window.activateWindow();
        static_cast<void>(QTest::qWaitForWindowActive(&window));
    }

    template <class T>
    T& part(const QString& name = {})
    {
        T* found = window.findChild<T*>(name);
        if (!found)
            qFatal("The window has no %s named '%s'.", T::staticMetaObject.className(), qPrintable(name));
        return *found;
    }

    bool settle()
    {
        return QTest::qWaitFor([&] { return !window.workflow().jobs().isBusy(); }, 120000);
    }

    bool openExample()
    {
        window.workflow().open({examplePath()});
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
        auto* field = part<QFileDialog>().findChild<QLineEdit*>("fileNameEdit");
        field->setText(QString::fromStdString(path));
        QTest::keyClick(field, Qt::Key_Return);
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
        QTreeView& list = listOf(dtype);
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

    QStringList rowsOf(const QString& dtype)
    {
        const QAbstractItemModel& model = *listOf(dtype).model();
        QStringList rows;
        for (int row = 0; row < model.rowCount(); ++row)
            rows += model.index(row, 0).data().toString();
        return rows;
    }

    QString totalOf(const QString& dtype) { return part<Lane>(dtype + "Lane").findChild<QLabel*>("total")->text(); }

    /// A column of the tree's current row.
    QString current(int column)
    {
        return part<ModuleTreeView>().currentIndex().siblingAtColumn(column).data().toString();
    }

    MainWindow window;

private:
    QTreeView& listOf(const QString& dtype) { return *part<Lane>(dtype + "Lane").findChild<QTreeView*>(); }

    static QAbstractItemView& click(QAbstractItemView& view, const QModelIndex& index, Qt::KeyboardModifiers modifiers)
    {
        QCoreApplication::processEvents();
        view.scrollTo(index);
        QTest::mouseClick(view.viewport(), Qt::LeftButton, modifiers, view.visualRect(index).center());
        return view;
    }
};

} // namespace halfwise::test
