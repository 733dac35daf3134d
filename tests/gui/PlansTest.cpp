#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

class PlansTest : public QObject
{
    Q_OBJECT

private slots:
    void rulesAreAddedEditedReorderedAndRemoved()
    {
        WindowDriver user;
        QVERIFY(user.openExample() && user.trigger("allBf16") && user.enter("newRule", "head = half"));
        QCOMPARE(user.rowsOf("fp16"), QStringList{"head"});
        QVERIFY(user.enter("newRule", "blcks=fp32"));
        VERIFY_CONTAINS(user.part<Banner>("ruleProblem").text(), "nearest names are: blocks");
        QCOMPARE(user.part<QLineEdit>("newRule").text(), "blcks=fp32");

        auto& table = user.part<QTableView>("rules");
        QVERIFY(!table.model()->setData(table.model()->index(1, 1), "int64"));
        QVERIFY(table.model()->setData(table.model()->index(1, 0), "embed"));
        table.selectRow(1);
        QVERIFY(user.press(table, Qt::Key_4));
        QCOMPARE(user.rowsOf("fp64"), QStringList{"embed"});
        QVERIFY(user.press(table, Qt::Key_Up, Qt::ControlModifier));
        QCOMPARE(WindowDriver::cellsOf(table), QStringList({"embed", "*"}));
        QCOMPARE(user.rowsOf("bf16"), QStringList{"(model)"});
        QVERIFY(user.press(table, Qt::Key_Delete));
        QCOMPARE(user.rules(), QStringList{"*=bf16"});
        QVERIFY(user.trigger("undo") && user.trigger("undo"));
        QCOMPARE(user.rules(), QStringList({"*=bf16", "embed=fp64"}));
    }

    void aFindingOfTrainingIsFixedByTrainingAgain()
    {
        WindowDriver user;
        QVERIFY(user.openExample() && user.trigger("allBf16"));
        Recipe recipe;
        recipe.steps = 2;
        recipe.optimizer.learningRate = 1e-6;
        user.window.controllers().training.train(recipe);
        QVERIFY(user.settle());
        auto& findings = user.part<QListView>("trainingFindings");
        VERIFY_CONTAINS(WindowDriver::cellsOf(findings).value(0), "Fix: train again with master weights.");
        findings.findChild<QPushButton*>("fix")->click();
        QVERIFY(user.settle() && user.window.state().plan.current().masterWeights);
        QCOMPARE(user.window.state().training.current()->report.label(), "bf16, master weights");
        QVERIFY(!WindowDriver::cellsOf(findings).join("").contains("Fix:"));
    }

    void namedPlansRunSideBySide()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm") && user.trigger("normsInFp32") && user.trigger("namePlan"));
        QVERIFY(user.enter("planName", "<b>mixed"));
        user.part<QPushButton>("addPlain").click();
        auto& table = user.part<QTableView>("comparison");
        QCOMPARE(WindowDriver::cellsOf(table), QStringList({"<b>mixed", "as stored", "fp16", "bf16"}));
        QCOMPARE(WindowDriver::cellsOf(table, PlanFigures::Findings).mid(0, 2), QStringList({"", ""}));
        VERIFY_CONTAINS(WindowDriver::cellsOf(table, PlanFigures::Findings)[2], "error"); // its run is remembered

        user.part<QPushButton>("runAll").click();
        QVERIFY(user.settle() && !user.part<QPushButton>("runAll").isEnabled());
        const QStringList errors = WindowDriver::cellsOf(table, PlanFigures::Error);
        QCOMPARE(errors[1], "0%");
        QVERIFY(errors[0].chopped(1).toDouble() > 0 &&
                errors[0].chopped(1).toDouble() < errors[3].chopped(1).toDouble());

        table.sortByColumn(PlanFigures::Error, Qt::AscendingOrder);
        QCOMPARE(WindowDriver::cellsOf(table), QStringList({"as stored", "<b>mixed", "bf16", "fp16"}));
        table.selectRow(2);
        user.part<QPushButton>("usePlan").click();
        table.sortByColumn(-1, Qt::AscendingOrder);
        QCOMPARE(user.rules(), QStringList{"*=bf16"});
        user.part<QPushButton>("removePlan").click();
        QCOMPARE(WindowDriver::cellsOf(table)[3], "(the current plan)");
        QVERIFY(user.trigger("undo") && table.model()->setData(table.model()->index(3, 0), "fp16"));
        QCOMPARE(WindowDriver::cellsOf(table)[3], "fp16 (2)");

        QVERIFY(user.chooseFile("saveReport", scratch.path("report.html")));
        VERIFY_CONTAINS(user.message(), "shows the last run and its plan");
        VERIFY_CONTAINS(qt(scratch.read("report.html")), "<td>&lt;b&gt;mixed</td>");
        QVERIFY(user.press(user.part<QLineEdit>("planName"), Qt::Key_E, Qt::ControlModifier));
        QVERIFY(user.window.findChild<QLineEdit*>("exportPath"));
        user.part<QComboBox>("reference").setCurrentText("fp64");
        QCOMPARE(WindowDriver::cellsOf(table, PlanFigures::Error).join(""), "");
    }
};

WINDOW_SUITE(PlansTest)
#include "PlansTest.moc"
