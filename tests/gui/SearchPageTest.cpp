// The pages that find a plan and that show each module's errors, on the real widgets and the real engine.

#include "app/gui/search/TradeOffPlot.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

namespace {

class SearchPage : public WindowDriver
{
public:
    void start(const QString& tolerance)
    {
        part<QLineEdit>("tolerance").setText(tolerance);
        QTest::mouseClick(&part<QPushButton>("findNow"), Qt::LeftButton);
    }

    void clickPlan(std::size_t candidate)
    {
        QCoreApplication::processEvents();
        auto& plot = dynamic_cast<TradeOffPlot&>(part<Plot>("tradeOff"));
        plot.replot();
        QTest::mouseClick(&plot, Qt::LeftButton, {}, plot.placeOf(candidate));
    }

    WindowState& state() { return window.state(); }
    QString verdict() { return part<Banner>("searchVerdict").text(); }
};

} // namespace

class SearchPageTest : public QObject
{
    Q_OBJECT

private slots:
    void aClickAdoptsAPlanAsOneUndoStep()
    {
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        page.start("lots");
        VERIFY_CONTAINS(page.verdict(), "is no tolerance");
        page.start("1%");
        QVERIFY(page.settle());
        VERIFY_CONTAINS(page.verdict(), "Found a plan");
        QCOMPARE(page.state().plan.current(), Plan());
        const SearchReport& report = *page.state().search.report();
        const QAbstractItemModel& wide = *page.part<QTableView>("wideModules").model();
        QCOMPARE(wide.rowCount(), std::ssize(report.chosen().wide));
        QVERIFY(!wide.match(wide.index(0, 2), Qt::DisplayRole, "fp16 ends at 65504", 1, Qt::MatchContains).isEmpty());

        page.clickPlan(0);
        QCOMPARE(page.state().plan.current().rules, Plan::uniform(DType::Fp32).rules);
        page.clickPlan(*report.best);
        page.clickPlan(*report.best);
        QCOMPARE(page.state().plan.undoStack().count(), 2);
        QVERIFY(page.state().run.jobInput().repairs == report.chosen().repairs); // known before any run
        QVERIFY(page.trigger("run"));
        QVERIFY(!page.state().run.report()->firstError());
        QCOMPARE(page.state().run.report()->error(), report.chosen().error());
        QVERIFY(page.trigger("undo"));
        QCOMPARE(page.state().plan.current().rules, Plan::uniform(DType::Fp32).rules);

        page.turnTo("Find a Plan");
        QVERIFY(page.press(page.part<Plot>("tradeOff"), Qt::Key_Left));
        QVERIFY(page.state().search.candidateInUse()->bytes < report.tried[0].bytes);
    }

    void aSizeIsAGoalTooAndOneThatNothingFitsSaysSo()
    {
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        for (const auto& [size, words] : {std::pair{"1 kB", "No plan fits"}, {"200 kB", "fits 200.0 kB"}}) {
            page.part<QComboBox>("goalKind").setCurrentIndex(1);
            page.part<QLineEdit>("maxBytes").setText(size);
            QVERIFY(page.trigger("search"));
            VERIFY_CONTAINS(page.verdict(), words);
        }
        page.part<Banner>("searchVerdict").findChild<QPushButton*>()->click();
        const std::uint64_t bytes = page.state().plan.totals(ModuleTree::kRoot).allBytes();
        QVERIFY(bytes > 160'000 && bytes <= 200'000);
    }

    void aBudgetPicksFormatsAndTheEstimatedPlansCanBeUsedToo()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        page.part<QComboBox>("goalKind").setCurrentText("Low-bit budget");
        QVERIFY(page.enter("maxBytes", "1 kB"));
        VERIFY_CONTAINS(page.verdict(), "No plan fits 1.0 kB");
        QVERIFY(page.enter("searchFormats", "fp16"));
        VERIFY_CONTAINS(page.verdict(), "is no low-bit format");

        QTest::keyClick(&page.part<QComboBox>("rounding"), Qt::Key_Down);
        page.part<QLineEdit>("searchFormats").setText("int8, int4_g16_asym");
        QVERIFY(page.enter("maxBytes", "65 kB"));
        VERIFY_CONTAINS(page.verdict(), "Found a plan that fits 65.0 kB");
        const SearchReport& report = *page.state().search.report();
        page.clickPlan(report.best.value_or(0));
        QCOMPARE(page.state().search.candidateInUse(), &report.chosen());
        QVERIFY(page.state().plan.current().needsCalibration());
        QCOMPARE(page.state().plan.formatLanes().size(), 2);
        VERIFY_CONTAINS(page.part<QTextBrowser>("evidence").toPlainText(), "in int8_channel");
        const QList<QCPGraph*> series = page.part<Plot>("tradeOff").findChildren<QCPGraph*>();
        QVERIFY(std::ranges::any_of(series, [&](const QCPGraph* each) {
            return each->scatterStyle().shape() == QCPScatterStyle::ssSquare &&
                   page.part<Plot>("tradeOff").legend->hasItemWithPlottable(each);
        }));

        page.clickPlan(report.tried.size() + report.frontier.size() - 1);
        QCOMPARE(page.state().plan.current().rules, report.frontier.back().rules);
        VERIFY_CONTAINS(page.part<QTextBrowser>("evidence").toPlainText(), "has not run this plan");
        QVERIFY(!page.state().run.jobInput().repairs);
        QVERIFY(page.trigger("undo"));
        QCOMPARE(page.state().plan.current().rules, report.chosen().rules);
    }

    void whatIsPinnedStays()
    {
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        QTest::keyClick(&page.clickInTree(""), Qt::Key_P);
        const QString first = QString::fromStdString(page.state().model.tree()->modules().at(1).path);
        QTest::keyClick(&page.clickInTree(first), Qt::Key_P);
        QVERIFY(!page.state().plan.isPinned({Item::Kind::Module, 1}) && page.state().plan.isPinned({}));
        page.start("0.5");
        QVERIFY(page.settle());
        page.clickPlan(*page.state().search.report()->best);
        QCOMPARE(page.state().plan.resolution().modules.at(1), DType::Fp16);
        QCOMPARE(page.state().plan.resolution().modules.back(), DType::Fp32);

        QTest::keyClick(&page.clickInTree(first), Qt::Key_P);
        page.clickPlan(0);
        VERIFY_CONTAINS(page.part<Banner>("messages").text(), "which is pinned");
        QCOMPARE(page.state().plan.resolution().modules.at(1), DType::Fp16);
    }

    void cancellingKeepsThePlansThatWereTried()
    {
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        page.window.state().settings.setRun({"cpu", true, DType::Fp64}); // slow, so that it cannot end first
        connect(&page.state().search, &SearchState::changed, this, [&] {
            if (!page.state().search.report()->tried.empty())
                page.part<QPushButton>("cancel").click();
        });
        page.start("3e-4");
        QVERIFY(page.settle());
        VERIFY_CONTAINS(page.verdict(), "did not finish");
        page.clickPlan(0);
        QCOMPARE(page.state().plan.current().rules, Plan::uniform(DType::Fp32).rules);
    }

    void theErrorsPageLeadsToTheModuleThatErrsMost()
    {
        SearchPage page;
        QVERIFY(page.openExample() && page.trigger("search"));
        QVERIFY(page.drop(page.clickInTree(""), "bf16") && page.trigger("run"));
        const std::vector<ModuleReport>& modules = page.state().run.report()->modules;
        const auto worst = std::ranges::max_element(modules, {}, &ModuleReport::ownError) - modules.begin();
        page.turnTo("Errors");
        auto& table = page.part<QTableView>("errorTable");
        table.selectRow(0);
        QCOMPARE(page.state().selection.module(), worst);
        QVERIFY(page.drop(table, "fp32"));
        QCOMPARE(page.state().plan.resolution().modules.at(static_cast<std::size_t>(worst)), DType::Fp32);
        QVERIFY(page.part<Plot>("errors").plottableCount() > 0 && page.part<Plot>("errors").legend->itemCount() == 2);
        QVERIFY(page.trigger("run"));
        QCOMPARE(table.currentIndex().data(kItemRole).value<Item>().index, worst);
    }
};

WINDOW_SUITE(SearchPageTest)
#include "SearchPageTest.moc"
