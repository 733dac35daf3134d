// WindowBench WHAT [FILE]: times the real window and a peer of Qt's stock parts, and prints "name seconds" lines.
// window.py runs it.

#include "app/gui/graph/GraphPanel.h"
#include "app/gui/graph/GraphView.h"
#include "app/gui/lanes/Lane.h"
#include "app/gui/shell/MainWindow.h"
#include "app/gui/shell/Pages.h"
#include "app/gui/tree/ModuleTreeView.h"
#include "app/gui/weights/WeightsPanel.h"
#include "app/gui/widgets/Style.h"

#include <QApplication>
#include <QMimeData>
#include <QSortFilterProxyModel>
#include <QStandardItemModel>
#include <QTest>

using namespace halfwise;

namespace {

/// Until all that the work has set off is painted.
void printTime(const char* name, const std::function<void()>& work)
{
    QElapsedTimer clock;
    clock.start();
    work();
    for (int round = 0; round < 3; ++round)
        QCoreApplication::processEvents();
    std::printf("%s %f\n", name, static_cast<double>(clock.nsecsElapsed()) / 1e9);
}

void waitUntil(const std::function<bool()>& isDone)
{
    QTimer alarm;
    alarm.start(1);
    while (!isDone())
        QCoreApplication::processEvents(QEventLoop::WaitForMoreEvents);
}

class ExitOnPaint : public QObject
{
    bool eventFilter(QObject* /*watched*/, QEvent* event) override
    {
        if (event->type() == QEvent::Paint)
            QTimer::singleShot(0, [] { std::_Exit(0); });
        return false;
    }
};

void paintOnce(QWidget&& window)
{
    ExitOnPaint watcher;
    window.installEventFilter(&watcher);
    window.show();
    QApplication::exec();
}

void dropOn(MainWindow& window, const char* lane)
{
    const std::unique_ptr<QMimeData> data(
        packItems(selectedItems(*window.findChild<ModuleTreeView*>()), window.state().model.generation()));
    QDragEnterEvent enter({9, 9}, Qt::CopyAction, data.get(), Qt::LeftButton, {});
    printTime(QByteArray("hover-").append(lane),
              [&] { QCoreApplication::sendEvent(window.findChild<Lane*>(lane), &enter); });
    QDropEvent drop({9, 9}, Qt::CopyAction, data.get(), Qt::LeftButton, {});
    printTime(lane, [&] { QCoreApplication::sendEvent(window.findChild<Lane*>(lane), &drop); });
}

const std::array<std::pair<const char*, const char*>, 2> kFilters{
    {{"word", "down_proj"}, {"glob", "*.layers.7.*.up_proj"}}};

void timeOurTree(MainWindow& window, const std::string& file)
{
    printTime("open", [&] {
        window.controllers().opening.open({file});
        waitUntil([&] { return !window.controllers().jobs.isBusy(); });
    });
    waitUntil([&] { return window.findChild<WeightsPanel*>()->scan().isFinished(); });
    auto* tree = window.findChild<ModuleTreeView*>();
    tree->setCurrentIndex(tree->model()->index(0, 0));
    dropOn(window, "fp16Lane");
    for (const auto& [name, text] : kFilters)
        printTime(name, [&, filter = text] { window.findChild<QLineEdit*>("filter")->setText(filter); });
    window.findChild<QLineEdit*>("filter")->setText(kFilters[0].second);
    tree->selectMatches();
    dropOn(window, "fp32Lane");
}

void timeStockTree(const std::string& file)
{
    QStandardItemModel model;
    QSortFilterProxyModel filtered;
    filtered.setRecursiveFilteringEnabled(true);
    QTreeView view;
    view.setUniformRowHeights(true);
    view.setModel(&filtered);
    view.show();
    std::vector<QStandardItem*> dtypes;
    printTime("stock-open", [&] {
        const ModuleTree tree(openCheckpoint(file));
        std::vector<QStandardItem*> modules;
        const auto add = [&](QStandardItem* parent, const std::string& name) {
            auto* item = new QStandardItem(qt(name));
            parent->appendRow({item, dtypes.emplace_back(new QStandardItem("fp32"))});
            return item;
        };
        for (const Module& module : tree.modules())
            modules.push_back(add(modules.empty() ? model.invisibleRootItem() : modules[module.parent], module.path));
        for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor)
            add(modules[tree.ownerOf(tensor)], tree.tensors()[tensor].name);
        filtered.setSourceModel(&model);
    });
    printTime("stock-drop", [&] {
        for (QStandardItem* item : dtypes)
            item->setText("fp16");
    });
    for (const auto& [name, text] : kFilters) {
        printTime(QByteArray("stock-").append(name), [&, filter = text] {
            filtered.setFilterWildcard(filter);
            view.expandAll();
        });
    }
}

/// The longest wait for a timer that is due every millisecond.
void printStall(const QString& name, const std::function<void()>& work)
{
    QElapsedTimer clock;
    qint64 longest = 0;
    QTimer tick;
    tick.setTimerType(Qt::PreciseTimer);
    QObject::connect(&tick, &QTimer::timeout, [&] {
        longest = std::max(longest, clock.nsecsElapsed());
        clock.start();
    });
    clock.start();
    tick.start(1);
    work();
    QTest::qWait(200);
    std::printf("%s %f\n", qPrintable(name), static_cast<double>(longest) / 1e9);
}

void timeStalls(MainWindow& window, const std::string& file)
{
    const auto settle = [&] {
        QTest::qWait(20);
        waitUntil([&] { return !window.controllers().jobs.isBusy(); });
    };
    window.controllers().opening.open({file});
    settle();
    settle();
    auto* pages = window.findChild<Pages*>();
    using enum Pages::Page;
    for (const Pages::Page page : {Activations, Operations, Errors}) {
        pages->turnTo(page);
        QTest::qWait(300);
        printStall("stall", [&] {
            window.controllers().plans.applyPreset(page == Operations ? Preset{DType::Bf16} : Preset{DType::Fp16});
            settle();
        });
        printStall("repaint", [&] { window.repaint(); });
    }
    if (!window.state().run.report() || window.state().run.isStale())
        qFatal("The model did not run.");
}

/// Times the Graph page from the unfolding of its first level's blocks to their picture.
void timeGraph(MainWindow& window, const std::string& file)
{
    window.controllers().opening.open({file});
    for (int job = 0; job < 2; ++job) { // opening, and the run that follows
        QTest::qWait(20);
        waitUntil([&] { return !window.controllers().jobs.isBusy(); });
    }
    GraphPanel panel(window.state());
    panel.resize(950, 540);
    panel.show();
    const auto* view = panel.findChild<GraphView*>();
    waitUntil([&] { return view->level() && !panel.isBusy(); });
    printTime("level", [&] {
        panel.findChild<QAction*>("graphFold")->trigger();
        waitUntil([&] { return !panel.isBusy(); });
    });

    const DrawnLevel& level = *view->level();
    if (level.layout.form != DiagramLayout::Form::Flow || level.diagram.nodes.size() < 200)
        qFatal("The level is not laid out with all of its modules.");
    std::vector<DiagramBox> boxes = level.layout.boxes;
    std::vector<DotEdge> chain;
    for (std::size_t node = 1; node < boxes.size(); ++node)
        chain.push_back({node - 1, node, 0, 1});
    printTime("stock-level", [&] { placeWithDot(boxes, chain); });
}

} // namespace

int main(int argc, char** argv)
{
    const QApplication application(argc, argv);
    const QString what = QApplication::arguments().value(1);
    const std::string file = QApplication::arguments().value(2).toStdString();
    if (what == "paint")
        paintOnce(MainWindow());
    if (what == "stock-paint")
        paintOnce(QLabel("Halfwise"));
    if (what == "stock-tree") {
        timeStockTree(file);
        return 0;
    }
    MainWindow window;
    window.show();
    if (!QTest::qWaitForWindowExposed(&window))
        return 1;
    (what == "tree" ? timeOurTree : what == "graph" ? timeGraph : timeStalls)(window, file);
}
