// The verdict above the pages, the steps, and the docks.

#include "app/gui/results/VerdictBar.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QDockWidget>
#include <QPlainTextEdit>
#include <QToolBar>

using namespace halfwise;
using namespace halfwise::test;

class VerdictTest : public QObject
{
    Q_OBJECT

private slots:
    void itsButtonsLeadFromTheStoredModelToTheExportOfASafePlan()
    {
        WindowDriver user;
        auto& verdict = user.part<VerdictBar>();
        const auto follow = [&](const char* name) {
            auto& button = user.part<QPushButton>(name);
            QTest::mouseClick(&button, Qt::LeftButton);
            return user.settle();
        };
        QVERIFY(user.trigger("autoRun") && user.openExample());
        QCOMPARE(verdict.heading(), "Safe as stored");
        QVERIFY(follow("tryFp16"));
        QCOMPARE(verdict.heading(), "Not safe");
        VERIFY_CONTAINS(verdict.text(), qt(errorText(user.window.state().run.report()->resultError().value())));
        QVERIFY(!user.part<QPushButton>("nextExport").isVisible());
        QVERIFY(follow("fixAll"));
        QCOMPARE(verdict.heading(), "Safe");
        QVERIFY(follow("nextExport") && user.part<QLineEdit>("exportPath").isVisible());
    }

    void aTrainingThatBreaksDownKeepsThePlanFromBeingCalledSafe()
    {
        WindowDriver user;
        QVERIFY(user.openExample() && user.trigger("allFp16") && user.enter("newRule", "*norm=fp32") &&
                user.trigger("run"));
        QCOMPARE(user.part<VerdictBar>().heading(), "Safe");
        Recipe recipe;
        recipe.steps = 2;
        user.window.controllers().training.train(recipe); // AdamW's epsilon is zero in fp16
        QVERIFY(user.settle() && user.trigger("export"));
        QCOMPARE(user.part<VerdictBar>().heading(), "Not safe to train");
        VERIFY_CONTAINS(user.part<Banner>("runRisk").text(), "Not safe to train");
    }

    void docksTakeRoomOnlyWhileTheyHaveContent()
    {
        WindowDriver user;
        auto& findings = user.part<QDockWidget>("findingsDock");
        auto& rules = user.part<QDockWidget>("rulesDock");
        QVERIFY(user.trigger("example:overflowing_norm"));
        QVERIFY(findings.isVisible() && !rules.isVisible());
        user.turnTo("Compare");
        QVERIFY(!findings.isVisible());
        user.turnTo("Errors");
        QVERIFY(findings.close() && user.trigger("run") && !findings.isVisible());
        user.part<QPushButton>("showWhere").click();
        QVERIFY(findings.isVisible());
        user.part<QPushButton>("fixAll").click();
        QVERIFY(user.settle() && !findings.isVisible() && rules.isVisible());

        QVERIFY(user.trigger("findingsDockShown") && findings.isVisible());
        user.turnTo("Compare");
        QVERIFY(!findings.isVisible());
    }

    void theLastFindingsStayFadedUntilTheNextRunHasItsOwn()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        const auto& overlay = *user.part<QDockWidget>("findingsDock").findChild<QWidget*>("staleOverlay");
        QVERIFY(!overlay.isVisible());
        RunState& run = user.window.state().run;
        run.setPreview(*run.result());
        QVERIFY(!run.isStale() && overlay.isVisible());
        run.dropPreview();
        QVERIFY(!overlay.isVisible());
    }

    void aStepShowsItsOwnTabsAndRemembersItsPage()
    {
        WindowDriver user;
        QVERIFY(user.openExample());
        auto& pages = user.part<Pages>();
        const auto tabsOf = [&](const QString& step) {
            for (QAction* action : user.part<QToolBar>().actions()) {
                if (action->text() == step)
                    action->trigger();
            }
            QStringList titles;
            for (int index = 0; index < pages.count(); ++index) {
                if (pages.isTabVisible(index))
                    titles += (index == pages.currentIndex() ? "*" : "") + pages.tabText(index);
            }
            return titles.join(", ");
        };
        user.turnTo("Compare");
        QCOMPARE(tabsOf("Check It"), "*Quality, Time and Memory");
        QCOMPARE(tabsOf("Choose a Plan"), "Find a Plan, Formats, *Compare");
    }

    void followOnsUnfoldAndTheCodeShowsInItsContext()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        const Finding cause = *user.window.state().run.report()->firstError();
        auto& code = *user.part<QDockWidget>("findingsDock").findChild<QPlainTextEdit*>();
        QTRY_VERIFY(code.toPlainText().contains("def forward"));
        VERIFY_CONTAINS(code.toPlainText().simplified(), "▶ " + qt(cause.code));

        RunResult result = *user.window.state().run.result();
        result.report.findings = {cause, {.kind = FindingKind::ResultWrong, .message = "<b>Far off."}};
        user.window.state().run.setResult(result);
        auto& list = user.part<QListView>("findings");
        QCOMPARE(WindowDriver::cellsOf(list).at(1), "▸ 1 follow-on finding");
        QVERIFY(list.isRowHidden(2));
        QCoreApplication::processEvents();
        QTest::mouseClick(list.viewport(), Qt::LeftButton, {}, list.visualRect(list.model()->index(1, 0)).center());
        QVERIFY(!list.isRowHidden(2));
    }
};

WINDOW_SUITE(VerdictTest)
#include "VerdictTest.moc"
