// Capturing a source again, on the real widgets.

#include "app/gui/sources/SourceDialog.h"
#include "app/gui/welcome/Recents.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Returns a source whose model is a sequence of these layers. It builds only while there is no file "hold" beside it.
std::string sourceWithLayers(const std::string& names)
{
    return R"(import collections, pathlib, time, torch
from torch import nn
def build():
    while pathlib.Path(__file__).with_name("hold").exists():
        time.sleep(0.05)
    layers = collections.OrderedDict((name, nn.Linear(4, 4)) for name in ")" +
           names + R"(".split())
    return dict(model=nn.Sequential(layers), inputs=torch.ones(2, 4), targets=torch.ones(2, 4),
                loss=nn.functional.mse_loss)
)";
}

std::shared_ptr<const ModuleTree> treeWithLayers(const Scratch& scratch, const std::string& file,
                                                 const std::string& first, const std::string& second)
{
    scratch.writeWeights(file, {{first + ".weight", {1}}, {second + ".weight", {1}}});
    return std::make_shared<const ModuleTree>(openCheckpoint(scratch.path(file)));
}

} // namespace

class ReloadTest : public QObject
{
    Q_OBJECT

private slots:
    void theWorkSurvivesAFailedReloadAndThenOtherModules()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const std::string source = scratch.write("net.py", sourceWithLayers("stem neck body head"));
        WindowDriver user;
        WindowState& state = user.window.state();
        user.window.controllers().opening.open({source + ":build"});
        QVERIFY(user.settle());
        QVERIFY(user.drop(user.clickInTree("body"), "bf16"));
        user.turnTo("Training");
        user.part<QSpinBox>("steps").setValue(3);
        QVERIFY(user.trigger("train"));
        const double largestInHead = *state.training.detail()->forward.at(4).absMax;
        QVERIFY(user.drop(user.clickInTree("neck"), "fp16"));
        state.namedPlans.replace({{"both", state.plan.current()}}, "name a plan");
        const auto& runs = user.part<QTableView>("trainingRuns");
        const QString label = WindowDriver::cellsOf(runs).at(0);

        scratch.write("net.py", "def build(): raise ValueError('a slip')\n");
        QVERIFY(user.trigger("recapture"));
        VERIFY_CONTAINS(user.message(), "a slip");
        QCOMPARE(user.rules(), QStringList({"body=bf16", "neck=fp16"}));
        QCOMPARE(state.plan.undoStack().count(), 3);
        QCOMPARE(WindowDriver::cellsOf(runs), QStringList(label));

        scratch.write("net.py", sourceWithLayers("body head"));
        scratch.write("hold", "");
        user.part<QAction>("recapture").trigger();
        QTest::qWait(200);
        QVERIFY(user.drop(user.clickInTree("head"), "fp64"));
        QVERIFY(user.window.controllers().jobs.isBusy());
        std::filesystem::remove(scratch.path("hold"));
        QVERIFY(user.settle());

        QCOMPARE(state.model.tree()->modules().size(), 3);
        QCOMPARE(user.rules(), QStringList({"body=bf16", "head=fp64"}));
        VERIFY_CONTAINS(user.message(), "neck=fp16 and neck=fp16 in 'both'");
        QCOMPARE(user.current(0), "head");
        QCOMPARE(WindowDriver::cellsOf(runs), QStringList(label + " (before reload 1)"));
        QCOMPARE(state.training.detail()->forward.size(), 3);
        QCOMPARE(*state.training.detail()->forward.at(2).absMax, largestInHead);
        QCOMPARE(WindowDriver::cellsOf(user.part<QTableView>("gradients")).filter("neck"), QStringList());

        QVERIFY(user.trigger("undo"));
        QCOMPARE(user.rules(), QStringList("body=bf16"));
        QCOMPARE(state.namedPlans.all().at(0).plan, state.plan.current());
        QVERIFY(user.trigger("undo") && state.namedPlans.all().empty());
        QVERIFY(user.trigger("undo") && user.rules().isEmpty() && !state.project.hasUnsavedPlans());

        QVERIFY(user.trigger("redo") && user.trigger("train"));
        QCOMPARE(WindowDriver::cellsOf(runs), QStringList({label + " (before reload 1)", label}));
    }

    void redoAndTheSavedStepSurviveUnlessARuleIsLost()
    {
        const Scratch scratch;
        WindowState state;
        state.open({}, treeWithLayers(scratch, "a.safetensors", "body", "head"), "net", {});
        state.plan.append({{{"body", DType::Fp16}}}, "first");
        state.project.markSaved("net.halfwise");
        state.plan.append({{{"head", DType::Bf16}}}, "second");
        state.plan.undoStack().undo();

        const auto wrapped = treeWithLayers(scratch, "b.safetensors", "net.body", "net.head");
        VERIFY_CONTAINS(state.reload({}, wrapped, {}).renamedText(), "body is now net.body");
        QVERIFY(!state.project.hasUnsavedPlans());
        QCOMPARE(state.plan.undoStack().redoText(), "second");
        state.plan.undoStack().redo();
        QCOMPARE(state.plan.current().rules.at(1).match, "net.head");
        state.plan.undoStack().undo();

        const auto headOnly = treeWithLayers(scratch, "c.safetensors", "net.trunk", "net.head");
        VERIFY_CONTAINS(state.reload({}, headOnly, {}).lostText(), "net.body=fp16");
        QVERIFY(state.plan.current().rules.empty() && state.project.hasUnsavedPlans());
        QCOMPARE(state.project.file(), "net.halfwise");
    }

    void aRevisionIsAskedForCheckedAndRemembered()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.trigger("openByName"));
        user.part<SourceDialog>().findChild<QLineEdit*>("source")->setText(qt(examplePath().string()));
        QVERIFY(user.enter("revision", " v1 "));
        QCOMPARE(user.part<SourceDialog>().request().revision, "v1");
        VERIFY_CONTAINS(user.message(), "is a local file");
        QVERIFY(!user.window.state().model.tree());

        const auto tree = treeWithLayers(scratch, "a.safetensors", "body", "head");
        for (const char* revision : {"v1", "v2"})
            user.window.state().open({.named = CaptureRequest{.source = "acme/net", .revision = revision}}, tree, "net",
                                     {});
        QVERIFY(user.settle());
        QCOMPARE(Recents::all().at(0).place(), "acme/net@v2");
        QCOMPARE(Recents::all().at(1).project.model.revision, "v1");
    }
};

WINDOW_SUITE(ReloadTest)
#include "ReloadTest.moc"
