// The welcome page's tasks from start to end, the life of messages, and the names that are proposed for outputs.

#include "app/gui/sources/TaskDialogs.h"
#include "app/gui/state/OutputPlaces.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QClipboard>
#include <QSemaphore>

#include <csignal>

using namespace halfwise;
using namespace halfwise::test;

namespace {

constexpr const char* kOverflowingScript = R"(import os, sys, time, torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.LayerNorm(4))).half()
optimizer = torch.optim.SGD(model.parameters(), 1e-3)
for step in range(4):
    if step == 2 and sys.argv[1] == "wait here":
        for _ in range(1000):
            print("waiting as", os.getpid())
            time.sleep(0.2)
    if step == 2:
        model[0].bias.data.fill_(9)
        model[1][0].weight.data.copy_(torch.linspace(1e4, 4e4, 4)[:, None])
    model(torch.randn(8, 4).half()).float().square().mean().backward()
    optimizer.step()
)";

bool clickMessageButton(WindowDriver& user)
{
    user.part<Banner>("messages").findChild<QPushButton*>()->click();
    return user.settle();
}

/// Returns the path that the dialog of a saving action proposes, and closes the dialog.
QString proposalOf(WindowDriver& user, const QString& action)
{
    user.trigger(action);
    QDialog* dialog = qobject_cast<QDialog*>(QApplication::activeModalWidget());
    const auto* files = qobject_cast<QFileDialog*>(dialog);
    QString path = files ? files->selectedFiles().value(0) : user.part<QLineEdit>("exportPath").text();
    dialog->reject();
    QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
    return path;
}

} // namespace

class TasksTest : public QObject
{
    Q_OBJECT

private slots:
    void aMessageGoesWithItsCause_data()
    {
        QTest::addColumn<About>("about");
        QTest::addColumn<bool>("outlastsEdit");
        QTest::addColumn<bool>("outlastsJob");
        QTest::newRow("model") << About::Model << true << true;
        QTest::newRow("plan") << About::Plan << false << true;
        QTest::newRow("request") << About::Request << true << false;
        QTest::newRow("outcome") << About::Outcome << false << false;
    }

    void aMessageGoesWithItsCause()
    {
        QFETCH(const About, about);
        QFETCH(const bool, outlastsEdit);
        QFETCH(const bool, outlastsJob);
        const Scratch scratch;
        const auto file = scratch.writeWeights("a.safetensors", {{"w", {1}}});
        WindowDriver user;
        Controllers& controllers = user.window.controllers();
        QVERIFY(user.chooseFile("open", file));
        const auto outlasts = [&](const std::function<void()>& event) {
            controllers.messages.warn(about, "Mind this.");
            event();
            return user.settle() && user.message() == "Mind this.";
        };
        QCOMPARE(outlasts([&] { user.trigger("allFp16"); }), outlastsEdit);
        QCOMPARE(outlasts([&] { user.trigger("undo"); }), outlastsEdit);
        QCOMPARE(outlasts([&] { user.window.state().settings.setRun({"cpu"}); }), outlastsEdit);
        QCOMPARE(outlasts([&] { controllers.comparison.diff(file); }), outlastsJob);
        QVERIFY(outlasts([&] {
            controllers.jobs.start(
                {}, [](const Progress&) { return [] {}; }, JobQueue::Kind::AutomaticRun);
        }));
        QVERIFY(!outlasts([&] { controllers.opening.open({file}); }));

        const Messages::Id replaced = controllers.messages.note(about, "First.");
        const Messages::Id shown = controllers.messages.note(about, "Second.");
        QVERIFY(!controllers.messages.withdraw(replaced) && user.message() == "Second.");
        QVERIFY(controllers.messages.withdraw(shown) && user.message().isEmpty());
    }

    void anOfferToExportAnywayGoesWithItsPlan()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("a.safetensors", {{"w", {1e5}}})));
        QVERIFY(user.trigger("allFp16") && user.exportTo(scratch.path("out.safetensors")));
        QCOMPARE(user.part<Banner>("messages").findChild<QPushButton*>()->text(), "Export Anyway");
        QVERIFY(user.trigger("undo"));
        QCOMPARE(user.message(), "");
    }

    void outputsAreProposedBesideTheSourceAndReplaceNothing()
    {
        const Scratch scratch;
        const auto at = [&](const char* name) { return qt(scratch.path(name).string()); };
        scratch.write("net-fp32.safetensors", "an earlier export");
        scratch.write("net.html", "an earlier report");
        WindowDriver user;
        user.window.controllers().opening.open({scratch.writeWeights("net.safetensors", {{"w", {1}}})});
        QVERIFY(user.settle());
        QCOMPARE(proposalOf(user, "export"), at("net-fp32-2.safetensors"));
        QCOMPARE(proposalOf(user, "saveReport"), at("net-2.html"));
        QCOMPARE(proposalOf(user, "savePlan"), at("net-plan.json"));
        QCOMPARE(proposalOf(user, "saveProject"), at("net.halfwise"));

        const std::string snapshot = "models--acme--net/snapshots/1234";
        std::filesystem::create_directories(scratch.path(snapshot));
        std::filesystem::create_directory(scratch.path("exports"));
        QVERIFY(user.exportTo(scratch.path("exports/first.safetensors")));
        QVERIFY(user.chooseFile("open", scratch.writeWeights(snapshot + "/hub.safetensors", {{"w", {1}}})));
        QCOMPARE(proposalOf(user, "export"), at("exports/hub-fp32.safetensors"));

        QCOMPARE(folderBeside({.file = scratch.path("net.safetensors"), .source = CaptureRequest{"acme/net"}}), "");
        QCOMPARE(folderBeside({.source = CaptureRequest{scratch.write("net.py", "").string() + ":build"}}) + '/',
                 at(""));
        QVERIFY(folderForOutputs({at("gone")}).startsWith(QDir::homePath()));
    }

    void fileTasksKeepTheirOrderAndALaterOneCanReplaceThem()
    {
        QSemaphore gate;
        QList<int> results;
        FileTasks tasks;
        const auto giving = [&](int number) { return [&, number] { return [&, number] { results += number; }; }; };
        connect(&tasks, &FileTasks::failed, this, [&] { results += -1; });
        tasks.run(giving(1));
        tasks.run([]() -> FileTasks::Completion { throw badInput("Unreadable."); });
        tasks.run(giving(2));
        QTRY_COMPARE(results, QList({1, -1, 2}));

        tasks.run([&] {
            gate.acquire();
            return giving(3)();
        });
        tasks.runInstead(giving(4));
        gate.release();
        QTRY_VERIFY(!FileTasks::isAnyBusy());
        QCOMPARE(results, QList({1, -1, 2, 4}));
    }

    void twoCheckpointsAreComparedFromTheWelcomePageOrByADrop()
    {
        const Scratch scratch;
        const QString first = qt(scratch.writeWeights("a.safetensors", {{"near.w", {10}}, {"far.w", {1}}}).string());
        const QString second = qt(scratch.writeWeights("b.safetensors", {{"near.w", {11}}, {"far.w", {3}}}).string());
        WindowDriver user;
        user.part<QPushButton>("diffTask").click();
        QVERIFY(user.enter("firstCheckpoint", first) && !user.window.state().model.tree());
        QVERIFY(user.enter("secondCheckpoint", second));
        QVERIFY(user.part<QTableView>("changes").isVisible());
        VERIFY_CONTAINS(user.part<Banner>("diffVerdict").text(), "From a.safetensors to b.safetensors");

        QMimeData data;
        data.setUrls({QUrl::fromLocalFile(second), QUrl::fromLocalFile(first)});
        QDragEnterEvent enter({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
        QDropEvent drop({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
        QCoreApplication::sendEvent(user.window.windowHandle(), &enter);
        QCoreApplication::sendEvent(user.window.windowHandle(), &drop);
        QVERIFY(user.settle());
        VERIFY_CONTAINS(user.part<Banner>("diffVerdict").text(), "From b.safetensors to a.safetensors");
        QCOMPARE(user.part<QLineEdit>("otherCheckpoint").text(), first);
    }

    void aModelIsFittedIntoASizeAndChecked_data()
    {
        QTest::addColumn<int>("choice");
        QTest::addColumn<Rounding>("rounding");
        QTest::newRow("nearest") << 0 << Rounding::Nearest;
        QTest::newRow("GPTQ") << 1 << Rounding::Gptq;
    }

    void aModelIsFittedIntoASizeAndChecked()
    {
        QFETCH(const int, choice);
        QFETCH(const Rounding, rounding);
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const std::string code =
            scratch.write("net.py", "import torch\ndef build():\n    torch.manual_seed(0)\n"
                                    "    layers = torch.nn.Linear(128, 128), torch.nn.Linear(128, 128)\n"
                                    "    return torch.nn.Sequential(*layers), torch.randn(4, 128)\n");
        WindowDriver user;
        const WindowState& state = user.window.state();
        user.part<QPushButton>("fitTask").click();
        user.part<QLineEdit>("modelToFit").setText(qt(code + ":build"));
        user.part<QComboBox>("roundingToFit").setCurrentIndex(choice);
        QVERIFY(user.enter("sizeToFit", "small") && !state.model.tree());
        QVERIFY(user.enter("sizeToFit", "30 kB"));
        VERIFY_CONTAINS(user.part<Banner>("searchVerdict").text(), "fits 30.0 kB");
        QCOMPARE(user.part<QComboBox>("goalKind").currentText(), "Low-bit budget");

        QVERIFY(user.part<QPushButton>("checkFoundPlan").isVisible());
        user.part<QPushButton>("checkFoundPlan").click();
        QVERIFY(user.settle() && state.plan.totals(ModuleTree::kRoot).allBytes() <= 30'000);
        QCOMPARE(state.plan.current().rounding, rounding);
        QVERIFY(state.quality.result() && !state.quality.isStale() && user.part<QTableView>("metricTable").isVisible());
    }

    void aScriptIsWatchedUpToAPlanThatHoldsOnIt()
    {
        const Scratch scratch;
        WindowDriver user;
        WindowState& state = user.window.state();
        user.part<QPushButton>("watchTask").click();
        user.part<QLineEdit>("scriptArguments").setText("overflow");
        QVERIFY(user.enter("script", qt(scratch.write("train.py", kOverflowingScript).string())));
        VERIFY_CONTAINS(user.part<Banner>("trainingVerdict").text(), "the forward pass of step 2, in 1.0.");

        user.part<QPushButton>("openSnapshot").click();
        QVERIFY(user.settle() && state.run.report() && state.run.report()->firstError());
        QVERIFY(state.settings.run().exact);
        state.plan.replace({{{"1", DType::Fp32}}}, "widen the block");
        QVERIFY(user.trigger("run") && !state.run.report()->firstError());
        QVERIFY(clickMessageButton(user));
        VERIFY_CONTAINS(user.message(), "The plan has held on train.py");
        QCOMPARE(state.training.current()->report.stepCount(), 4);
        QVERIFY(user.part<TrainingPanel>().isVisible());
        QCOMPARE(Plan::load(scratch.path("train-watch-2-plan.json")).rules, Plan({{{"1", DType::Fp32}}}).rules);
        QVERIFY(user.part<Banner>("messages").button().isVisible() && clickMessageButton(user));
        QCOMPARE(QGuiApplication::clipboard()->text(), "import halfwise\nhalfwise.apply(model, \"" +
                                                           qt(scratch.path("train-watch-2-plan.json").string()) +
                                                           "\")\n");
    }

    void aWatchedScriptIsCancelledAndOneThatFailsSaysWhy()
    {
        int script = 0; // its process id, which its output gives
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.trigger("watchScript"));
        QVERIFY(user.enter("script", qt(scratch.write("bad.py", "import no_such_package\n").string())));
        VERIFY_CONTAINS(user.message(), "No module named 'no_such_package'");
        QVERIFY(!user.window.state().model.tree() && !std::filesystem::exists(scratch.path("bad-watch.h5")));

        QVERIFY(user.trigger("watchScript"));
        user.part<QLineEdit>("script").setText(qt(scratch.write("train.py", kOverflowingScript).string()));
        user.part<QLineEdit>("scriptArguments").setText("\"wait here\"");
        connect(&user.window.controllers().jobs, &JobQueue::progressed, &user.window,
                [&](double /*fraction*/, const QString& text) {
                    if (text.contains("waiting as"))
                        script = text.section(' ', -1).toInt();
                });
        user.part<WatchDialog>().accept();
        const TrainingRuns& runs = user.window.state().training;
        QTRY_VERIFY_WITH_TIMEOUT(script > 0 && runs.current(), 120000);
        user.part<QPushButton>("cancel").click();
        QVERIFY(user.settle() && ::kill(script, 0) != 0);
        QVERIFY(user.message().isEmpty() && !runs.current()->program()->isRunning);
        QCOMPARE(runs.current()->report.stepCount(), 2);
    }
};

WINDOW_SUITE(TasksTest)
#include "TasksTest.moc"
