// The window's setting for the engine, on the real widgets. A shell stands for ssh, which tests/python covers.

#include "app/client/RemoteModel.h"
#include "app/client/ShellWords.h"
#include "app/gui/Style.h"
#include "app/gui/remote/EngineButton.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QDialogButtonBox>

#include <csignal>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Each process finds its own working folder here, so the engine has this file and the window has not.
const std::string kOnlyThere = "/proc/self/cwd/model.pt2";

class Session : public WindowDriver
{
public:
    Session() { std::filesystem::copy_file(examplePath(), server.path("model.pt2")); }

    QString command() const
    {
        return qt(fmt::format("cd {}; echo Welcome; echo $$ >pid; exec {}", shellWord(server.path("").string()),
                              shellWord(programPath("halfwise-engine").string())));
    }

    /// With no command, this computer.
    bool choose(const QString& command)
    {
        QTest::mouseClick(&part<EngineButton>(), Qt::LeftButton);
        QLineEdit* line = part<QComboBox>("engineCommand").lineEdit();
        line->selectAll();
        command.isEmpty() ? part<QRadioButton>("localEngine").click() : QTest::keyClicks(line, command);
        part<EngineDialog>().findChild<QDialogButtonBox*>()->button(QDialogButtonBox::Ok)->click();
        return settle();
    }

    bool open(const std::string& model)
    {
        window.workflow().open({model});
        return settle();
    }

    Document& document() { return window.document(); }
    QString message() { return part<Banner>("messages").text(); }
    QString place() { return part<EngineButton>().text(); }

    Scratch server;
};

} // namespace

class RemoteEngineTest : public QObject
{
    Q_OBJECT

private slots:
    void aModelOnTheServerRunsAndOutlivesItsEngine()
    {
        Session session;
        QVERIFY(session.choose(session.command()));
        VERIFY_CONTAINS(session.message(), "Connected to");
        QVERIFY(session.open(kOnlyThere));
        Document& document = session.document();
        QVERIFY(document.canRun() && !document.model().hasWeightsHere());
        QCOMPARE(session.place(), "Runs on " + qt(document.model().server->host));
        QVERIFY(session.drop(session.clickInTree(""), "fp16") && session.trigger("run"));
        QVERIFY(document.report()->firstError());
        const Plan plan = document.plan();

        session.window.workflow().train({.steps = 1'000'000});
        QVERIFY(QTest::qWaitFor([&] { return !document.trials().current()->report.steps.empty(); }, 120000));
        QCOMPARE(::kill(std::stoi(session.server.read("pid")), SIGKILL), 0);
        QVERIFY(session.settle());
        VERIFY_CONTAINS(session.message(), "Run again to reconnect");
        QCOMPARE(document.plan(), plan);
        QVERIFY(document.report() && !document.trials().current()->report.steps.empty());
        QVERIFY(session.trigger("undo") && session.trigger("run"));
        QVERIFY(!document.isReportStale() && !document.report()->firstError());

        session.server.write("model.pt2", "another");
        QVERIFY(session.trigger("run"));
        VERIFY_CONTAINS(session.message(), "changed or gone on the server");
    }

    void whatNeedsTheWeightsSaysWhatToRunOnTheServer()
    {
        Session session;
        QVERIFY(session.choose(session.command()) && session.open(kOnlyThere) && session.trigger("export"));
        VERIFY_CONTAINS(session.message(), qt("halfwise convert " + kOnlyThere));
        session.part<Pages>().setCurrentWidget(session.part<Banner>("weightVerdict").parentWidget());
        VERIFY_CONTAINS(session.part<Banner>("weightVerdict").text(), qt("halfwise inspect " + kOnlyThere));
        QVERIFY(session.drop(session.clickInTree(""), "bf16") && session.trigger("copyAsPython"));
        VERIFY_CONTAINS(session.message(), "Copied");

        QVERIFY(session.choose({}));
        VERIFY_CONTAINS(session.message(), "This model goes on running on");
        QVERIFY(session.trigger("run") && session.document().report());
    }

    void aSharedModelMovesWithItsUndoStepsAndStillExports()
    {
        Session session;
        QVERIFY(session.open(session.server.path("model.pt2")) && session.drop(session.clickInTree(""), "bf16"));
        QVERIFY(session.choose(session.command()));
        Document& document = session.document();
        QVERIFY(document.model().server && document.model().hasWeightsHere());
        QCOMPARE(document.plan().rules, Plan::uniform(DType::Bf16).rules);
        QVERIFY(session.exportTo(session.server.path("out.safetensors")));
        QCOMPARE(openCheckpoint(session.server.path("out.safetensors"))->tensors.at(0).data.dtype, DType::Bf16);

        QVERIFY(session.choose({}));
        QCOMPARE(session.place(), "Runs on this computer");
        QVERIFY(session.trigger("undo"));
        QCOMPARE(document.plan(), Plan());
    }

    void aCommandThatFailsChangesNothingAndIsKeptToEdit()
    {
        Session session;
        QVERIFY(session.openExample() && session.choose("no-such-ssh '<b>'"));
        VERIFY_CONTAINS(session.message(), "'no-such-ssh '<b>'' did not start the engine");
        QCOMPARE(session.window.workflow().engine(), "");
        QCOMPARE(session.place(), "Runs on this computer");
        session.part<Banner>("messages").findChild<QPushButton*>()->click();
        QCOMPARE(session.part<EngineDialog>().command(), "no-such-ssh '<b>'");

        EngineDialog later;
        later.ask({});
        QCOMPARE(later.command(), "");
        QCOMPARE(later.findChild<QComboBox*>()->itemText(0), "no-such-ssh '<b>'");
    }
};

WINDOW_SUITE(RemoteEngineTest)
#include "RemoteEngineTest.moc"
