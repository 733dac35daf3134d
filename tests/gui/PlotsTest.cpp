#include "app/gui/widgets/FillWindow.h"
#include "app/gui/widgets/plots/ExponentPlot.h"
#include "app/gui/widgets/plots/HeatMap.h"
#include "app/gui/widgets/plots/LossPlot.h"
#include "core/base/Text.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QDockWidget>

using namespace halfwise;
using namespace halfwise::test;

class PlotsTest : public QObject
{
    Q_OBJECT

private slots:
    void theVerdictLeadsToTheOverflowingLine()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.part<QPushButton>("showWhere").click();
        user.turnTo("Operations");
        auto& table = user.part<QTableView>("operations");
        QVERIFY(table.isVisible());
        const Finding& first = *user.window.state().run.report()->firstError();
        QCOMPARE(user.part<QLineEdit>("sourcePlace").text(), qt(first.source));
        VERIFY_CONTAINS(table.currentIndex().siblingAtColumn(7).data().toString(), qt(first.code));

        const ModuleReport& module = user.window.state().run.report()->modules[*user.window.state().selection.module()];
        std::uint64_t counted = 0;
        const Sheet bins = user.part<ExponentPlot>("histogram").sheet();
        for (std::size_t row = 1; row < bins.rows.size(); ++row)
            counted += std::get<std::uint64_t>(bins.rows[row].back());
        QVERIFY(counted > 0 && counted == module.exponents.total());
        QCOMPARE(user.part<ExponentPlot>("histogram").graph()->name(),
                 qt(formatCount(module.infinities + module.nans) + " inf or NaN"));
    }

    void whatAModuleKeepsInFp32IsNoHalfBar()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        RunReport report = *user.window.state().run.report();
        for (ModuleReport& module : report.modules)
            module.ranges.clear();
        ModuleReport& first = report.modules.at(report.executionOrder().at(0));
        first.ranges = {{DType::Fp16, 0.5, 65504, 2}, {DType::Fp32, 1, 9e4, 4}};
        first.peak = 300; // without its mask
        user.window.state().run.setResult({user.window.state().run.result()->provenance, report});

        std::map<QString, double> tops;
        auto& ranges = user.part<Plot>("ranges");
        for (int index = 0; index < ranges.plottableCount(); ++index) {
            if (auto* bars = dynamic_cast<QCPStatisticalBox*>(ranges.plottable(index)); bars && bars->dataCount() > 0)
                tops[bars->name()] = bars->data()->at(0)->maximum;
        }
        QCOMPARE(tops, (std::map<QString, double>{{"fp16", 300}, {"fp32 inside a module", 9e4}}));
    }

    void aHarmlessInfinityIsNoCross()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        RunReport report = *user.window.state().run.report();
        report.modules.at(user.window.state().model.tree()->findModule("blocks.0.up").value()).infinities = 6;
        user.window.state().run.setResult({user.window.state().run.result()->provenance, report});
        auto& plot = user.part<ModulePlot>("ranges");
        QStringList signs;
        for (int index = 0; index < plot.graphCount(); ++index) {
            const QCPGraph& graph = *plot.graph(index);
            if (graph.name().contains("inf") && graph.dataCount() > 0 &&
                plot.marks().at(static_cast<std::size_t>(graph.dataMainKey(0))).path.starts_with("blocks.0"))
                signs += graph.name();
        }
        QCOMPARE(signs, QStringList{"harmless inf"});
    }

    void marksOpenAndCloseWithTheTree()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        auto& plot = user.part<ModulePlot>("ranges");
        auto& tree = user.part<ModuleTreeView>();
        const auto placeOf = [&](const std::string& path) {
            const auto mark = std::ranges::find_if(
                plot.marks(), [&](const ModuleSummary& each) { return each.path == path && !each.isOwnCode; });
            return mark == plot.marks().end() ? -1 : static_cast<int>(mark - plot.marks().begin());
        };
        const auto clickName = [&](int place, bool isSpan) {
            plot.replot();
            const int inset = plot.fontMetrics().height() * 2 / 3;
            const int below = isSpan ? plot.xAxis->padding() - inset : inset;
            QTest::mouseClick(&plot, Qt::LeftButton, {},
                              {qRound(plot.xAxis->coordToPixel(place)), plot.axisRect()->bottom() + below});
        };
        const QModelIndex block = user.clickInTree("blocks.3").currentIndex().siblingAtColumn(0);
        tree.collapse(block);
        QTRY_VERIFY(placeOf("blocks.3") >= 0 && placeOf("blocks.3.norm") < 0);
        const ModuleSummary mark = plot.marks().at(static_cast<std::size_t>(placeOf("blocks.3")));
        QVERIFY(mark.overflow > 0);
        QCOMPARE(user.current(TreeCells::Peak), qt(peakText(mark.peak, mark.headroom)));
        QCOMPARE(user.current(TreeCells::Error), qt(errorText(mark.error.value())));
        QVERIFY(std::ranges::any_of(plot.findChildren<QCPItemText*>(),
                                    [](const QCPItemText* label) { return label->text().contains("blocks.3.norm"); }));

        clickName(placeOf("blocks.3"), false);
        QTRY_VERIFY(tree.isExpanded(block) && placeOf("blocks.3.norm") >= 0);
        clickName(placeOf("blocks.3.norm"), true);
        QTRY_VERIFY(!tree.isExpanded(block) && placeOf("blocks.3") >= 0);
        QVERIFY(user.press(plot, Qt::Key_Down) && tree.isExpanded(block));
        QVERIFY(user.press(plot, Qt::Key_Up) && !tree.isExpanded(block));

        for (int graph = 0; graph < user.part<LossPlot>().graphCount(); ++graph)
            QCOMPARE(user.part<LossPlot>().graph(graph)->lineStyle(), QCPGraph::lsNone);
    }

    void zoomAndSelectionAreSharedAcrossPages()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        auto& ranges = user.part<Plot>("ranges");
        const QCPRange whole = ranges.xAxis->range();
        QVERIFY(user.press(ranges, Qt::Key_Plus) && user.press(ranges, Qt::Key_Right));
        const QCPRange zoomed = ranges.xAxis->range();
        const std::optional<Item> first = user.window.state().selection.item();
        QVERIFY(first && zoomed.size() < whole.size());

        user.turnTo("Operations");
        auto& heat = user.part<HeatMap>();
        QCOMPARE(heat.xAxis->range(), zoomed);
        QVERIFY(user.press(heat, Qt::Key_Right) && user.window.state().selection.item() != first);
        QVERIFY(user.press(heat, Qt::Key_Left) && user.window.state().selection.item() == first);
        QVERIFY(user.press(heat, Qt::Key_0));
        QCOMPARE(ranges.xAxis->range(), whole);
    }

    void aPlotFillsTheWindowAndEscapeCancelsNoJob()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        auto& plot = user.part<Plot>("ranges");
        const QSize size = plot.size();
        QTest::mouseDClick(&plot, Qt::LeftButton, {}, {100, 8});
        QTRY_VERIFY(plot.width() > user.window.width() - 20 && plot.height() > user.window.height() * 3 / 5);
        auto& verdict = user.part<Banner>("verdict");
        QVERIFY(verdict.isAncestorOf(user.window.childAt(verdict.mapTo(&user.window, verdict.rect().center()))));
        user.window.state().run.reset();
        user.part<QAction>("run").trigger();
        QVERIFY(user.press(plot, Qt::Key_Escape) && user.window.state().run.report());
        QTRY_COMPARE(plot.size(), size);

        toggleFillWindow(plot);
        const QWidget* overlay = plot.parent()->findChild<QWidget*>("staleOverlay");
        QVERIFY(overlay && !overlay->isVisible() && user.trigger("allBf16"));
        QTRY_VERIFY(overlay->isVisible() && overlay->geometry() == plot.geometry());
        QVERIFY(user.openExample()); // it has not run, so the page of the plot is hidden
        QTRY_VERIFY(!fillsWindow(plot));
        QVERIFY(user.trigger("run"));
        user.turnTo("Activations");
        QTRY_VERIFY(plot.isVisible());
        toggleFillWindow(plot); // the window is closed like this
    }

    void aWidgetGoesBackToItsDockSplitterOrLayout()
    {
        QMainWindow window;
        const std::array widgets{new QTextEdit, new QTextEdit, new QTextEdit};
        auto* dock = new QDockWidget;
        dock->setWidget(widgets[0]);
        window.addDockWidget(Qt::LeftDockWidgetArea, dock);
        auto* panel = new QWidget;
        panelLayout(panel)->addWidget(widgets[1]);
        window.setCentralWidget(splitterOf(Qt::Vertical, {{panel, 30}, {widgets[2], 70}}));
        window.resize(900, 600);
        window.show();
        QVERIFY(QTest::qWaitForWindowExposed(&window));
        for (QWidget* widget : widgets) {
            const auto place = [&] { return std::pair(widget->parentWidget(), widget->geometry()); };
            const auto before = place();
            toggleFillWindow(*widget);
            QTRY_VERIFY(fillsWindow(*widget) && widget->isVisible() && widget->width() > 880);
            QTest::mouseClick(widget->parent()->findChild<QPushButton*>("leaveFilledWindow"), Qt::LeftButton);
            QTRY_VERIFY(widget->isVisible() && place() == before);
        }
        const QPointer<QWidget> docked = widgets[0];
        toggleFillWindow(*docked);
        delete dock;
        QVERIFY(!docked);
        QTRY_VERIFY(!window.findChild<QWidget*>("windowCover"));
    }

    void oneModuleAmongThousandsStillShows()
    {
        WindowDriver user;
        auto checkpoint = std::make_shared<Checkpoint>(*openCheckpoint(examplePath()));
        checkpoint->tensors.clear();
        checkpoint->modules.clear();
        RunReport report{.device = "cpu", .reference = DType::Fp32};
        for (std::size_t index = 0; index < 5000; ++index) {
            checkpoint->modules.push_back({index == 0 ? "" : std::to_string(index), "Layer"});
            report.modules.push_back(
                {.order = index, .absMax = 1, .values = 8, .exponents = {{8}, index == 3333 ? 8 : 0}});
        }
        user.window.state().open({examplePath()}, std::make_shared<ModuleTree>(checkpoint), "many", {});
        user.window.state().run.setResult({{}, report});
        user.turnTo("Operations");
        auto& heat = user.part<HeatMap>();
        const QImage image = heat.toPixmap().toImage();
        int marked = 0;
        for (int x = heat.axisRect()->left(); x < heat.axisRect()->right(); ++x)
            marked += image.pixelColor(x, qRound(heat.yAxis->coordToPixel(362))) == heatColor(1);
        QVERIFY(marked == 1 || marked == 2);
    }

    void aLogAxisNamesItsTicksTrulyAtAnyRange()
    {
        WindowDriver user;
        QCPAxisTicker& ticker = *user.part<Plot>("ranges").yAxis->ticker();
        for (const QCPRange range : {QCPRange(0.25, 9), {150, 4000}, {210, 790}, {2e-4, 9e-3}, {1e-9, 1e7}}) {
            QVector<double> ticks;
            QVector<QString> labels;
            ticker.generate(range, QLocale::c(), 'g', 6, ticks, nullptr, &labels);
            QVERIFY(ticks.size() >= 2 && ticks[0] < std::sqrt(range.lower * range.upper));
            for (int index = 0; index < ticks.size(); ++index)
                QCOMPARE(labels[index].toDouble(), ticks[index]);
        }
    }

    void aPlotIsSavedInThreeWays()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        auto& plot = user.part<Plot>("ranges");
        QCoreApplication::processEvents();
        for (const char* name : {"a.png", "a.pdf", "a.csv", "a.gif"}) {
            plot.findChild<QAction*>("savePlot")->trigger();
            QVERIFY(user.enter("fileNameEdit", qt(scratch.path(name).string())));
        }
        VERIFY_CONTAINS(user.message(), "NAME.png, NAME.pdf or NAME.csv");
        QCOMPARE(scratch.fileCount(), 3);
        QSize size;
        plot.drawWithAllLabels([&](QSize alone) { size = alone; });
        auto& counts = user.part<Plot>("counts");
        counts.drawWithAllLabels([&](QSize /*alone*/) { QVERIFY(counts.xAxis->tickLabels()); });
        QVERIFY(!counts.xAxis->tickLabels());
        QCOMPARE(QImage(qt(scratch.path("a.png").string())).size(), size * 2);
        QVERIFY(scratch.read("a.pdf").starts_with("%PDF") && scratch.read("a.pdf").find("%%EOF") != std::string::npos);
        VERIFY_CONTAINS(qt(scratch.read("a.csv")), "\r\nblocks.3.norm,RMSNorm,fp16,");
    }

    void plotsFollowTheTheme()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        for (const char* theme : {"dark", "light", "dark", "desktop"}) {
            QVERIFY(user.trigger(theme));
            QCOMPARE(user.part<Plot>("ranges").toPixmap().toImage().pixelColor(1, 1).lightness() < 128,
                     theme == QString("dark"));
            QCOMPARE(user.part<QLabel>("fp16Error").palette().text().color().lightness() > 128,
                     theme == QString("dark"));
        }
    }
};

WINDOW_SUITE(PlotsTest)
#include "PlotsTest.moc"
