#include "app/gui/results/ActivationsPanel.h"
#include "app/gui/sources/SourceDialog.h"
#include "app/gui/widgets/plots/CountPlot.h"
#include "app/gui/widgets/plots/LossPlot.h"
#include "app/gui/widgets/plots/RangePlot.h"
#include "app/process/Installation.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QAccessible>
#include <QSignalSpy>

#include <csignal>

using namespace halfwise;
using namespace halfwise::test;

namespace {

QCPPlottableInterface1D* series(Plot& plot, const QString& name)
{
    for (int index = 0; index < plot.plottableCount(); ++index) {
        if (plot.plottable(index)->name() == name)
            return plot.plottable(index)->interface1D();
    }
    return nullptr;
}

/// Sends a signal to the engine, which is this process's only child.
bool signalEngine(int signal)
{
    for (const QString& process : QDir("/proc").entryList(QDir::Dirs)) {
        QFile status("/proc/" + process + "/status");
        if (status.open(QFile::ReadOnly) &&
            status.readAll().contains("\nPPid:\t" + QByteArray::number(::getpid()) + '\n'))
            return ::kill(process.toInt(), signal) == 0;
    }
    return false;
}

} // namespace

class WindowTest : public QObject
{
    Q_OBJECT

private slots:
    void openDragRunAndExport()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", examplePath()));
        QCOMPARE(user.rowsOf("fp32"), QStringList{"(model)"});
        const QString stored = user.totalOf("fp32");

        QVERIFY(user.drop(user.clickInTree(""), "fp16"));
        QCOMPARE(user.totalOf("fp32"), "0 B");
        QVERIFY(user.totalOf("fp16") != stored);
        QVERIFY(user.trigger("run"));
        auto& verdict = user.part<Banner>("verdict");
        VERIFY_CONTAINS(verdict.text(), "First overflow in blocks.3.norm");
        user.turnTo("Activations");
        QCOMPARE(series(user.part<CountPlot>("counts"), "overflow")->dataCount(), 2);
        QCOMPARE(series(user.part<LossPlot>(), "plan")->dataCount(), 12);
        QCOMPARE(series(user.part<LossPlot>(), "reference")->dataCount(), 12);

        QTest::mouseClick(&user.part<QPushButton>("showWhere"), Qt::LeftButton);
        QCOMPARE(user.window.state().model.nameOf(*user.window.state().selection.item()), "blocks.3.norm");
        QVERIFY(user.drop(user.clickInTree("norm", Qt::ControlModifier), "fp32"));
        QCOMPARE(user.rowsOf("fp32"), QStringList({"blocks.3.norm", "norm"}));
        QCOMPARE(user.totalOf("fp32"), "384 B");
        VERIFY_CONTAINS(verdict.text(), "plan has changed");

        user.turnTo("Activations");
        QVERIFY(user.trigger("run"));
        VERIFY_CONTAINS(verdict.text(), "No overflow.");
        QCOMPARE(series(user.part<RangePlot>("ranges"), "fp32")->dataCount(), 2);

        QVERIFY(user.exportTo(scratch.path("out.safetensors")));
        VERIFY_CONTAINS(user.part<Banner>("messages").text(), "Wrote out.safetensors");
        const auto exported = openCheckpoint(scratch.path("out.safetensors"));
        QCOMPARE(exported->tensors.size(), user.window.state().model.tree()->tensors().size());
        for (const StoredTensor& tensor : exported->tensors)
            QCOMPARE(tensor.data.dtype,
                     tensor.name == "norm.weight" || tensor.name == "blocks.3.norm.weight" ? DType::Fp32 : DType::Fp16);
    }

    void theExampleOverflowsAndAClickOnThePlotSelectsTheModule()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        user.turnTo("Activations");
        auto& plot = user.part<RangePlot>("ranges");
        plot.replot();
        QTest::mouseClick(&plot, Qt::LeftButton, {}, series(plot, "overflow")->dataPixelPosition(0).toPoint());
        QCOMPARE(user.window.state().model.nameOf(*user.window.state().selection.item()),
                 user.window.state().run.report()->firstError()->module);
        QCOMPARE(user.current(TreeCells::Shape), "RMSNorm");
    }

    void itemsMoveFromLaneToLaneAndBackByUndo()
    {
        WindowDriver user;
        QVERIFY(user.chooseFile("open", examplePath()));
        QVERIFY(user.drop(user.clickInTree("head.bias"), "fp64"));
        QCOMPARE(user.current(TreeCells::Planned), "fp64");
        QCOMPARE(user.current(TreeCells::Size), "64 B");

        QVERIFY(user.drop(user.clickInLane("fp32", "head itself"), "bf16"));
        QCOMPARE(user.rowsOf("fp64"), QStringList{"head.bias"});
        QVERIFY(user.drop(user.clickInLane("fp64", "head.bias"), "bf16"));
        QCOMPARE(user.rowsOf("bf16"), QStringList{"head"});
        QVERIFY(user.drop(user.clickInLane("bf16", "head"), "bf16"));
        QCOMPARE(user.window.state().plan.undoStack().count(), 3);

        for (int step = 0; step < 3; ++step)
            QVERIFY(user.trigger("undo"));
        QCOMPARE(user.rowsOf("fp32"), QStringList{"(model)"});
        QVERIFY(user.trigger("redo"));
        QCOMPARE(user.totalOf("fp64"), "64 B");

        user.window.activateWindow();
        QAbstractItemView& tree = user.clickInTree("embed");
        QTRY_VERIFY(tree.hasFocus());
        QTest::keyClick(&tree, Qt::Key_1);
        QCOMPARE(user.rowsOf("fp16"), QStringList{"embed"});
    }

    void aBareCheckpointConvertsAndAnOverflowNeedsConsent()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(
            user.chooseFile("open", scratch.writeWeights("in.safetensors", {{"<b>bn.var", {1e5}}, {"fc.w", {1, 2}}})));
        QVERIFY(!user.part<QAction>("run").isEnabled());
        QVERIFY(user.drop(user.clickInTree("<b>bn"), "fp16"));
        VERIFY_CONTAINS(user.part<ModuleTreeView>().currentIndex().data(Qt::ToolTipRole).toString(), "&lt;b&gt;bn");

        QVERIFY(user.exportTo(scratch.path("out.safetensors")));
        auto& messages = user.part<Banner>("messages");
        VERIFY_CONTAINS(messages.text(), "<b>bn.var: 1 value");
        QCOMPARE(scratch.fileCount(), 1);
        QTest::mouseClick(messages.findChild<QPushButton*>(), Qt::LeftButton);
        QVERIFY(user.settle());
        QCOMPARE(openCheckpoint(scratch.path("out.safetensors"))->tensors[0].data.dtype, DType::Fp16);
    }

    void badInputCostsNoWork()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", examplePath()));
        QVERIFY(user.drop(user.clickInTree("blocks"), "bf16"));
        QVERIFY(user.chooseFile("savePlan", scratch.path("plan.json")));

        QVERIFY(user.chooseFile("open", scratch.write("page.pt2", "<html>")));
        VERIFY_CONTAINS(user.part<Banner>("messages").text(), "HTML page");
        QVERIFY(user.chooseFile(
            "loadPlan",
            scratch.write("bad.json", R"({"halfwise_plan": 1, "rules": [{"match": "blcks", "dtype": "fp16"}]})")));
        VERIFY_CONTAINS(user.part<Banner>("messages").text(), "nearest names are: blocks");
        QCOMPARE(user.rowsOf("bf16"), QStringList{"blocks"});

        QVERIFY(user.trigger("reset"));
        QCOMPARE(user.totalOf("bf16"), "0 B");
        QVERIFY(user.chooseFile("loadPlan", scratch.path("plan.json")));
        QCOMPARE(user.rowsOf("bf16"), QStringList{"blocks"});
    }

    void anUnsavedPlanIsDiscardedOnlyWithConsent()
    {
        const Scratch scratch;
        const auto plan =
            scratch.write("plan.json", R"({"halfwise_plan": 1, "rules": [{"match": "input:x", "dtype": "fp16"}],
            "resolved": {"rules": [{"match": "input:x", "dtype": "fp16"}], "tensors": {"w": "fp32"}}})");
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", {{"w", {1}}})));
        QVERIFY(user.chooseFile("loadPlan", plan));
        QVERIFY(user.drop(user.clickInTree(""), "bf16"));

        for (const auto choice : {QMessageBox::Cancel, QMessageBox::Discard}) {
            QVERIFY(!user.window.close());
            QTest::mouseClick(user.part<QMessageBox>().button(choice), Qt::LeftButton);
            QCoreApplication::processEvents();
            QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
            QCOMPARE(user.window.isVisible(), choice == QMessageBox::Cancel);
        }
    }

    void aStuckOrKilledEngineCostsOneRun()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        QVERIFY(signalEngine(SIGSTOP));
        user.part<QAction>("run").trigger();
        QVERIFY(user.drop(user.clickInTree(""), "bf16")); // the window answers while the engine does not
        QVERIFY(user.window.controllers().jobs.isBusy());
        QTest::mouseClick(&user.part<QPushButton>("cancel"), Qt::LeftButton);
        QVERIFY(user.settle());
        QVERIFY(user.window.state().run.isStale());
        QVERIFY(!user.part<Banner>("messages").isVisible());

        user.part<QAction>("run").trigger();
        QVERIFY(QTest::qWaitFor([] { return signalEngine(SIGKILL); }));
        QVERIFY(user.settle());
        VERIFY_CONTAINS(user.part<Banner>("messages").text(), "was killed");

        QVERIFY(user.trigger("run"));
        VERIFY_CONTAINS(user.part<Banner>("verdict").text(), "No overflow.");
    }

    void thePlotsComeBeforeTheFindingsAndGoWithACancelledRun()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        WindowState& state = user.window.state();
        QVERIFY(user.drop(user.clickInTree(""), "bf16"));
        QStringList seen;
        connect(&state.run, &RunState::changed, &state.run, [&] {
            const std::string dtype(dtypeName(state.run.figures()->modules[0].dtype));
            seen += dtype.c_str() + (": " + user.part<Banner>("verdict").text());
        });
        QVERIFY(user.trigger("run"));
        QCOMPARE(seen.size(), 2);
        VERIFY_CONTAINS(seen[0], "bf16: The plots are those of this run.");
        VERIFY_CONTAINS(seen[1], "bf16: No overflow.");

        QVERIFY(user.trigger("undo"));
        state.run.setPreview({{state.plan.current(), state.settings.run()}, *state.run.report()});
        QVERIFY(!state.run.report() && !state.run.isStale());
        user.part<QAction>("run").trigger();
        user.window.controllers().jobs.cancel();
        QVERIFY(user.settle());
        QVERIFY(state.run.report() && state.run.isStale());
    }

    void aFixIsOneUndoStepAndRunsAgain()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        VERIFY_CONTAINS(user.part<Banner>("verdict").text(), "Fix: move blocks.3.norm");
        QTest::mouseClick(&user.part<QPushButton>("fixAll"), Qt::LeftButton);
        QVERIFY(user.settle());
        QCOMPARE(user.rowsOf("fp32"), QStringList({"blocks.3.norm", "norm"}));
        VERIFY_CONTAINS(user.part<Banner>("verdict").text(), "No overflow.");
        QVERIFY(!user.part<QPushButton>("fixAll").isVisible());

        QVERIFY(user.trigger("copyAsPython"));
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), R"(("blocks.3.norm", torch.float32))");
        QVERIFY(user.trigger("undo"));
        QCOMPARE(user.totalOf("fp32"), "0 B");
    }

    void runsFollowEditsUntilThatIsTurnedOff()
    {
        WindowDriver user;
        QVERIFY(user.trigger("autoRun") && user.openExample());
        WindowState& state = user.window.state();
        QVERIFY(state.run.report() && !state.run.report()->firstError());
        user.turnTo("Weights");
        QVERIFY(user.trigger("allFp16"));
        QVERIFY(!state.run.isStale() && state.run.report()->firstError());
        QVERIFY(user.part<Pages>().step() == Pages::Step::Inspect); // a run that nobody asked for turns no page

        const QSignalSpy runs(&user.window.controllers().runs, &RunController::started);
        state.plan.togglePins({Item()});
        QVERIFY(user.settle() && runs.isEmpty());
        user.part<QComboBox>("reference").setCurrentText("fp64");
        VERIFY_CONTAINS(state.run.staleness(), "settings have changed");
        QVERIFY(user.settle() && runs.size() == 1 && state.run.report()->reference == DType::Fp64);

        state.settings.setRun({"cuda:99"});
        QVERIFY(user.settle() && runs.size() == 2 && !user.message().isEmpty()); // a failure is not tried again
        QVERIFY(user.trigger("autoRun") && user.trigger("allBf16") && runs.size() == 2);
        user.turnTo("Activations");
        QVERIFY(user.part<ActivationsPanel>().findChild<QWidget*>("staleOverlay")->isVisible());
        QVERIFY(!user.part<QPushButton>("fixAll").isVisible());
    }

    void theToolBarShowsAndEditsTheRunSettings()
    {
        WindowDriver user;
        SettingsState& settings = user.window.state().settings;
        settings.setRun({"cuda:1", true, std::nullopt});
        QCOMPARE(user.part<QComboBox>("device").currentText(), "cuda:1");
        QCOMPARE(user.part<QComboBox>("reference").currentText(), "none");
        QVERIFY(user.part<QCheckBox>("exact").isChecked());

        user.part<QComboBox>("reference").setCurrentText("fp64");
        user.part<QCheckBox>("exact").click();
        QVERIFY(settings.run() == RunSettings({"cuda:1", false, DType::Fp64}));

        auto& device = user.part<QComboBox>("device");
        for (const char* typed : {"CUDA:0,1 ", "gpu"}) {
            device.clearEditText();
            QTest::keyClicks(&device, typed);
            QTest::keyClick(&device, Qt::Key_Return);
            QCOMPARE(settings.run().device, "cuda:0,1");
            QCOMPARE(device.currentText(), "cuda:0,1");
        }
    }

    void theExportDialogShowsWhatItWillWrite()
    {
        const Scratch scratch;
        scratch.write("a\"b.pt", "an earlier file");
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", {{"bn.var", {1e5}}, {"fc.w", {1, 2}}})));
        QVERIFY(user.drop(user.clickInTree("bn"), "fp16") && user.trigger("export"));
        VERIFY_CONTAINS(user.part<QLabel>("exportSizes").text(), "10 B</b> of weights");
        QTRY_VERIFY(user.part<Banner>("weightRisk").text().contains("1 value in bn.var would become infinite"));
        VERIFY_CONTAINS(user.part<Banner>("runRisk").text(), "unchecked");
        QCOMPARE(user.part<QLineEdit>("exportPath").text(), qt(scratch.path("in-mixed.safetensors").string()));

        user.part<QLineEdit>("exportPath").setText("a\"b.pt");
        QVERIFY(user.settle());
        QCOMPARE(user.part<QComboBox>("exportFormat").currentText(), "torch.save");
        VERIFY_CONTAINS(user.part<Banner>("fileRisk").text(), "will be replaced");
        VERIFY_CONTAINS(user.part<QPlainTextEdit>("loadingCode").toPlainText(),
                        "halfwise.load(model, \"" + qt(scratch.path("a").string()) + "\\\"b.pt\")");
        user.part<QLineEdit>("exportPath").setText("out.onnx");
        QVERIFY(user.settle());
        QVERIFY(!user.part<QPushButton>("exportNow").isEnabled());
    }

    void everyControlHasANameAndThePagesFitASmallScreen()
    {
        WindowDriver user;
        for (const char* action : {"example:overflowing_norm", "export", "attachModel", "openByName", "engine"})
            QVERIFY(user.trigger(action));
        for (QWidget* widget : user.window.findChildren<QWidget*>()) {
            const bool isPartOfAnother =
                qobject_cast<QComboBox*>(widget->parent()) || qobject_cast<QAbstractSpinBox*>(widget->parent());
            if (!(widget->focusPolicy() & Qt::TabFocus) || widget->window()->windowType() == Qt::Popup ||
                isPartOfAnother || widget->focusProxy())
                continue;
            if (widget->isHidden() && qobject_cast<Banner*>(widget->parent())) // it gets its text when it shows
                continue;
            const QAccessibleInterface* face = QAccessible::queryAccessibleInterface(widget);
            if (face->text(QAccessible::Name).isEmpty() && widget->accessibleName().isEmpty())
                QTest::qFail(qPrintable(QString("A %1 '%2' in a %3 has no name.")
                                            .arg(widget->metaObject()->className(), widget->objectName(),
                                                 widget->parent()->metaObject()->className())),
                             __FILE__, __LINE__);
        }
        QVERIFY(user.window.minimumSizeHint().width() <= 1300);
        QVERIFY(user.window.minimumSizeHint().height() <= 680);
    }

    void anExampleBringsItsAutocastWhichIsPartOfThePlan()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        WindowDriver user;
        QVERIFY(user.trigger("example:mask_embedding"));
        auto& autocast = user.part<QComboBox>("autocast");
        QCOMPARE(autocast.currentText(), "fp16");
        QCOMPARE(user.window.state().run.report()->findings.at(0).kind, FindingKind::DTypeMismatch);

        QTest::keyClick(&autocast, Qt::Key_Up);
        QVERIFY(user.window.state().run.isStale());
        QVERIFY(user.trigger("run"));
        QVERIFY(user.window.state().run.report()->findings.empty());
        QVERIFY(user.trigger("undo"));
        QCOMPARE(autocast.currentText(), "fp16");
    }

    void aModuleIsDraggedOutOfAutocastAndBackAndAFixTakesItOut()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const auto code =
            scratch.write("net.py", "import torch\nfrom torch import nn\ndef build():\n"
                                    "    big = nn.Linear(2, 2)\n    nn.init.constant_(big.weight, 1e3)\n"
                                    "    block = nn.Sequential(big, nn.ReLU())\n"
                                    "    return nn.Sequential(nn.Identity(), block), torch.full((1, 2), 99.)\n");
        WindowDriver user;
        user.window.controllers().opening.open({code.string() + ":build"});
        QVERIFY(user.settle());
        QVERIFY(!user.part<Lane>("no autocastLane").isVisible());
        QTest::keyClick(&user.part<QComboBox>("autocast"), Qt::Key_Down);
        const auto exceptions = [&] { return qt(optionsOf(user.window.state().plan.current())).mid(16); };

        QVERIFY(user.drop(user.clickInTree("1"), "no autocast"));
        QCOMPARE(user.current(TreeCells::Planned), "fp32, no autocast");
        QCOMPARE(user.rowsOf("autocast"), QStringList({"(model) itself", "0"}));
        QVERIFY(user.drop(user.clickInTree("1.0"), "autocast"));
        QCOMPARE(user.rowsOf("no autocast"), QStringList({"1 itself", "1.1"}));
        QVERIFY(!user.drop(user.clickInTree("1.0.weight"), "no autocast"));
        QVERIFY(user.trigger("undo"));
        QCOMPARE(exceptions(), "--no-autocast 1");
        QVERIFY(user.press(user.clickInLane("no autocast", "1"), Qt::Key_A));
        QCOMPARE(exceptions(), "");

        QVERIFY(user.trigger("run"));
        VERIFY_CONTAINS(user.part<Banner>("verdict").text(), "Fix: take 1.0 out of autocast.");
        QTest::mouseClick(&user.part<QPushButton>("fixAll"), Qt::LeftButton);
        QVERIFY(user.settle());
        QCOMPARE(exceptions(), "--no-autocast 1.0");
        QVERIFY(user.window.state().run.currentReport()->findings.empty());
        user.clickInTree("1.1");
        QCOMPARE(user.current(TreeCells::Planned), "fp32 → fp32");
        QVERIFY(user.trigger("undo"));
        QCOMPARE(user.current(TreeCells::Planned), "fp32 → fp16");
    }

    void weightsGetTheirModelAttachedAndAPredictionIsConfirmed()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const auto code =
            scratch.write("net.py", "import torch\ndef build():\n"
                                    "    return torch.nn.Sequential(torch.nn.PReLU(2)), -torch.ones(1, 2)\n");
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("best.safetensors", {{"weight", {3, 5}}})));
        QVERIFY(user.drop(user.clickInTree(""), "bf16"));
        user.turnTo("Graph");
        QTest::mouseClick(&user.part<QPushButton>("attach"), Qt::LeftButton);
        QVERIFY(user.settle());
        QTest::mouseClick(&user.part<QPushButton>("attachByName"), Qt::LeftButton);
        auto& field = user.part<QLineEdit>("source");
        QTest::keyClicks(&field, QString::fromStdString(code) + ":build");
        QTest::keyClick(&field, Qt::Key_Return);
        QVERIFY(user.settle());
        QCOMPARE(user.totalOf("bf16"), "4 B");

        QVERIFY(user.trigger("run"));
        QCOMPARE(user.window.state().run.report()->modules.back().absMax, 5.0);
        const QLabel& mark = *user.part<Banner>("verdict").findChild<QLabel*>("mark");
        QCOMPARE(mark.text(), "Verified");
        QVERIFY(user.exportTo(scratch.path("out.pt2")));
        VERIFY_CONTAINS(user.part<Banner>("messages").text(), "gives the run's bits");

        QVERIFY(user.drop(user.clickInTree(""), "fp16"));
        QStringList marks;
        connect(&user.window.state().run, &RunState::changed, &mark, [&] { marks << mark.text(); });
        QVERIFY(user.trigger("run"));
        marks.removeAll("");
        QCOMPARE(marks.mid(marks.size() - 2), QStringList({"Predicted", "Verified"}));

        RunResult unconfirmed = *user.window.state().run.result(); // as Cancel leaves it
        unconfirmed.report.verification = {.isPending = true};
        user.window.state().run.setResult(unconfirmed);
        VERIFY_CONTAINS(user.part<Banner>("verdict").text(), "did not finish");
        QVERIFY(user.part<QPushButton>("nextRun").isVisible() && !user.part<QPushButton>("nextExport").isVisible());
    }
};

WINDOW_SUITE(WindowTest)
#include "WindowTest.moc"
