// The window's setting for the engine, on the real widgets. A shell stands for ssh, which tests/python covers.

#include "app/gui/remote/EngineButton.h"
#include "app/gui/widgets/Style.h"
#include "app/sources/RemoteModel.h"
#include "core/base/Escaping.h"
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
        window.controllers().opening.open({model});
        return settle();
    }

    WindowState& state() { return window.state(); }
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
        WindowState& state = session.state();
        QVERIFY(state.model.canRun() && !state.model.model().hasWeightsHere());
        QCOMPARE(session.place(), "Runs on " + qt(state.model.model().server->host));
        QVERIFY(session.drop(session.clickInTree(""), "fp16") && session.trigger("run"));
        QVERIFY(state.run.report()->firstError());
        const Plan plan = state.plan.current();

        session.window.controllers().training.train({.steps = 1'000'000});
        QVERIFY(QTest::qWaitFor([&] { return !state.training.current()->report.steps.empty(); }, 120000));
        QCOMPARE(::kill(std::stoi(session.server.read("pid")), SIGKILL), 0);
        QVERIFY(session.settle());
        VERIFY_CONTAINS(session.message(), "Run again to reconnect");
        QCOMPARE(state.plan.current(), plan);
        QVERIFY(state.run.report() && !state.training.current()->report.steps.empty());
        QVERIFY(session.trigger("undo") && session.trigger("run"));
        QVERIFY(!state.run.isStale() && !state.run.report()->firstError());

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
        QVERIFY(session.trigger("run") && session.state().run.report());
    }

    void aSharedModelMovesWithItsUndoStepsAndStillExports()
    {
        Session session;
        QVERIFY(session.open(session.server.path("model.pt2")) && session.drop(session.clickInTree(""), "bf16"));
        QVERIFY(session.choose(session.command()));
        WindowState& state = session.state();
        QVERIFY(state.model.model().server && state.model.model().hasWeightsHere());
        QCOMPARE(state.plan.current().rules, Plan::uniform(DType::Bf16).rules);
        QVERIFY(session.exportTo(session.server.path("out.safetensors")));
        QCOMPARE(openCheckpoint(session.server.path("out.safetensors"))->tensors.at(0).data.dtype, DType::Bf16);

        QVERIFY(session.choose({}));
        QCOMPARE(session.place(), "Runs on this computer");
        QVERIFY(session.trigger("undo"));
        QCOMPARE(state.plan.current(), Plan());
    }

    void formatsMoveWithTheModel()
    {
        Session session;
        QVERIFY(session.open(session.server.path("model.pt2")));
        PlanState& plan = session.state().plan;
        plan.replace({{Rule::parse("blocks.0=int8"), Rule::parse("blocks.1=int4_g16")}}, {});
        QVERIFY(session.choose(session.command()));
        QVERIFY(session.drop(session.clickInTree("blocks.0"), "int4_g16") && session.trigger("run"));
        QCOMPARE(plan.formats().in(ModuleTree::kRoot).size(), 1);
        QVERIFY(session.state().run.currentReport());
    }

    void aCommandThatFailsChangesNothingAndIsKeptToEdit()
    {
        Session session;
        QVERIFY(session.openExample() && session.choose("no-such-ssh '<b>'"));
        VERIFY_CONTAINS(session.message(), "'no-such-ssh '<b>'' did not start the engine");
        QCOMPARE(session.window.state().settings.engine(), "");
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
