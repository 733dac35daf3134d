// The Training page, on the real widgets and the real engine.

#include "app/gui/widgets/findings/FindingsModel.h"
#include "app/process/Installation.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QMessageBox>
#include <QTableView>

using namespace halfwise;
using namespace halfwise::test;

namespace {

class TrainingPage : public WindowDriver
{
public:
    void set(int steps, const QString& scale = "none", bool master = false)
    {
        part<QSpinBox>("steps").setValue(steps);
        part<QComboBox>("lossScale").setCurrentText(scale);
        part<QCheckBox>("masterWeights").setChecked(master);
    }

    bool trainIn(const QString& dtype) { return drop(clickInTree(""), dtype) && trigger("train"); }

    void clickStep(int step)
    {
        QCoreApplication::processEvents();
        auto& plot = part<CurvePlot>("losses");
        plot.replot();
        QTest::mouseClick(&plot, Qt::LeftButton, {},
                          QPoint(qRound(plot.xAxis->coordToPixel(step)), plot.axisRect()->center().y()));
        finishFileTasks();
    }

    /// The number of points in each line of a plot, or in each set of marks of that name.
    QList<int> pointsIn(const QString& plotName, const QString& name, bool lines)
    {
        auto& plot = part<Plot>(plotName);
        QList<int> counts;
        for (int index = 0; index < plot.graphCount(); ++index) {
            const QCPGraph& graph = *plot.graph(index);
            if ((name.isEmpty() ? graph.name() != "reference" : graph.name() == name) && graph.dataCount() > 0 &&
                (graph.lineStyle() != QCPGraph::lsNone) == lines)
                counts += graph.dataCount();
        }
        return counts;
    }

    TrainingRuns& runs() { return window.state().training; }
    QString verdict() { return part<Banner>("trainingVerdict").text(); }
    QString message() { return part<Banner>("messages").text(); }
};

} // namespace

class TrainingPageTest : public QObject
{
    Q_OBJECT

private slots:
    void plansAreOverlaidWithOneReference()
    {
        TrainingPage page;
        QVERIFY(page.openExample());
        page.set(6);
        QVERIFY(page.trainIn("bf16"));
        page.set(9);
        QVERIFY(page.trainIn("fp16"));
        QVERIFY(page.part<TrainingPanel>().isVisible());
        QCOMPARE(page.pointsIn("losses", {}, true), QList({6, 9}));
        QCOMPARE(page.pointsIn("losses", "reference", true), QList({9}));
        QCOMPARE(page.pointsIn("losses", "inf or NaN", false), QList({8}));
        VERIFY_CONTAINS(page.verdict(), "The loss is NaN at step 1. The cause is the");
        QVERIFY(!page.part<Plot>("scales").isVisible());
        auto& losses = page.part<Plot>("losses");
        losses.resize(200, 100);
        losses.drawWithAllLabels(
            [&](QSize size) { QVERIFY(size.width() > losses.legend->minimumOuterSizeHint().width()); });

        auto& list = page.part<QTableView>("trainingRuns");
        list.selectRow(0);
        VERIFY_CONTAINS(page.verdict(), "Updates are rounded away");
        list.model()->setData(list.model()->index(1, 0), Qt::Unchecked, Qt::CheckStateRole);
        QCOMPARE(page.pointsIn("losses", {}, true), QList({6}));
        QVERIFY(page.trigger("adoptTrainingRun"));
        QCOMPARE(page.rowsOf("bf16"), QStringList{"(model)"});
        QCOMPARE(page.part<QSpinBox>("steps").value(), 6);
        QVERIFY(page.trigger("removeTrainingRun"));
        QCOMPARE(list.model()->index(0, 0).data(), "fp16");
    }

    void aClickShowsItsStepAndTheAxesAreLinked()
    {
        TrainingPage page;
        QVERIFY(page.openExample());
        page.set(12, "1e38", true);
        QVERIFY(page.trainIn("fp16"));
        QCOMPARE(page.pointsIn("losses", "skipped", false), QList({12}));
        page.part<Plot>("losses").xAxis->setRange(2, 8);
        QCOMPARE(page.part<Plot>("scales").xAxis->range(), QCPRange(2, 8));

        page.clickStep(3);
        QCOMPARE(page.part<QSpinBox>("step").value(), 3);
        QVERIFY(page.part<Plot>("stepRanges").isVisible());
        QVERIFY(!page.pointsIn("stepRanges", "overflow", false).isEmpty());
        const std::optional<double> peak = page.runs().detail()->forward.at(1).absMax;
        page.clickStep(4);
        QVERIFY(page.runs().detail()->forward.at(1).absMax != peak);

        auto& table = page.part<QTableView>("gradients");
        table.selectRow(1);
        QVERIFY(table.model()->index(1, 0).data().toString().endsWith(page.current(0)));
        QVERIFY(page.part<QComboBox>("lossScale").itemText(2).toDouble() > 0);
    }

    void curvesGrowLiveAndStoppingKeepsThemForARecord()
    {
        const QTemporaryDir folder;
        const auto path = [&](const char* name) { return folder.filePath(name).toStdString(); };
        TrainingPage page;
        QVERIFY(page.openExample());
        page.set(1'000'000);
        page.part<QAction>("train").trigger();
        QTRY_VERIFY_WITH_TIMEOUT(page.pointsIn("losses", {}, true).value(0) > 5, 60000);
        QVERIFY(!page.part<QAction>("run").isEnabled());
        page.part<QPushButton>("trainOrStop").click();
        QVERIFY(page.settle());
        const TrainingReport stopped = page.runs().current()->report;
        QVERIFY(stopped.steps.size() > 5 && !stopped.isComplete());
        QVERIFY(page.chooseFile("saveRecord", path("steps.h5")));
        QVERIFY(page.trigger("run"));
        QVERIFY(page.chooseFile("saveRecord", path("run.h5")));
        const QString outcome = page.part<Banner>("verdict").text();

        TrainingPage other;
        other.window.controllers().opening.open({path("steps.h5")}, {QString::fromStdString(path("steps.h5"))});
        QTRY_COMPARE(other.runs().all().size(), 2U);
        QVERIFY(other.settle());
        QCOMPARE(other.verdict(), QString::fromStdString(stopped.verdict()));
        QCOMPARE(other.pointsIn("losses", {}, true).value(1), static_cast<int>(stopped.steps.size()));
        page.runs().chooseStep(2);
        other.runs().chooseStep(2);
        QVERIFY(other.settle());
        QCOMPARE(other.runs().detail()->backward.at(1).parameters.exponents,
                 page.runs().detail()->backward.at(1).parameters.exponents);
        QVERIFY(!other.part<QAction>("export").isEnabled() && !other.part<QAction>("train").isEnabled());

        QVERIFY(other.chooseFile("addRecord", path("run.h5")));
        VERIFY_CONTAINS(other.message(), "has no curves");
        QVERIFY(other.chooseFile("open", path("run.h5")));
        QCOMPARE(other.part<Banner>("verdict").text(), outcome);
        QVERIFY(other.runs().all().empty());
    }

    void aBadSettingOrAFailureLeavesNoRun()
    {
        TrainingPage page;
        QVERIFY(page.openExample());
        page.set(3, "lots");
        QVERIFY(page.trigger("train"));
        VERIFY_CONTAINS(page.message(), "'lots' is no loss scale");
        page.set(3);
        page.window.state().settings.setRun({"cuda:99"});
        QVERIFY(page.trigger("train"));
        VERIFY_CONTAINS(page.message(), "cuda:99");
        QVERIFY(page.runs().all().empty());
    }

    void aRunWhosePlanDoesNotFitOffersNoFix()
    {
        TrainingPage page;
        QVERIFY(page.openExample());
        FindingsModel model(page.window.state().model);
        model.setRows({{.kind = FindingKind::UpdateLost, .message = "Lost.", .moment = Moment()}}, {},
                      {{{"*", DType::Bf16}, {"input:gone", DType::Fp32}}});
        const QString row = model.index(0).data().toString();
        QVERIFY(row.contains("Lost.") && !row.contains("Fix:"));
    }

    void aLongRunIsNotDiscardedUnasked()
    {
        TrainingPage page;
        QVERIFY(page.openExample());
        page.runs().add({.report = {.steps = {{.seconds = 600}}}});
        QVERIFY(page.trigger("removeTrainingRun"));
        QCOMPARE(page.runs().all().size(), 1);
        page.part<QMessageBox>().button(QMessageBox::Discard)->click();
        QTRY_VERIFY(page.runs().all().empty() && !page.window.findChild<QMessageBox*>());

        page.runs().add({.report = {.steps = {{.seconds = 600}}}});
        QVERIFY(!page.window.close());
        VERIFY_CONTAINS(page.part<QMessageBox>().text(), "record is not saved");
    }
};

WINDOW_SUITE(TrainingPageTest)
#include "TrainingPageTest.moc"
