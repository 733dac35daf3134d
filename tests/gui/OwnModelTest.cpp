// From a checkpoint and a class to a loss curve and an export, on the real widgets.

#include "app/gui/sources/AttachDialog.h"
#include "app/gui/sources/CacheDialog.h"
#include "app/process/Installation.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QCheckBox>
#include <QClipboard>
#include <QInputDialog>
#include <QProcess>

using namespace halfwise;
using namespace halfwise::test;

namespace {

constexpr const char* kModel = R"(import argparse, torch
from torch import nn
class Net(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.body, self.head = nn.Linear(4, cfg.width), nn.Linear(cfg.width, 3)
    def forward(self, x):
        mixed = self.body(x).mm(torch.eye(6))
        return self.head(mixed).view(int(x.shape[0]), 3)
if __name__ == "__main__":
    cfg = argparse.Namespace(width=6)
    torch.save({"cfg": cfg, "state_dict": Net(cfg).state_dict(prefix="module.")}, "best.pth")
)";

void click(QAbstractButton& button)
{
    QTest::mouseClick(&button, Qt::LeftButton, {}, {8, button.height() / 2});
}

bool settles(const AttachDialog& dialog)
{
    return QTest::qWaitFor([&] { return !dialog.isBusy() && !FileTasks::isAnyBusy(); }, 120000);
}

} // namespace

class OwnModelTest : public QObject
{
    Q_OBJECT

private slots:
    void theCacheDialogClearsAllButTheOpenModel()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const std::string source = scratch.write("net.py", "import torch\n"
                                                           "def build(): return torch.nn.ReLU(), torch.ones(1, 2)\n");
        WindowDriver user;
        user.window.controllers().opening.open({source + ":build"});
        QVERIFY(user.settle());
        const std::filesystem::path closed = CacheEntry::create(CacheArea::Captures, "closed", "<b>closed")->folder();

        QVERIFY(user.trigger("cache"));
        const auto& entries = user.part<QTableView>("cacheEntries");
        QTRY_VERIFY(WindowDriver::cellsOf(entries).contains("<b>closed"));
        VERIFY_CONTAINS(user.part<QLabel>("cacheSummary").text(), "its limit is 10");
        click(user.part<QPushButton>("clearCache"));
        QTRY_COMPARE(WindowDriver::cellsOf(entries, 3), QStringList("in use"));
        QVERIFY(!std::filesystem::exists(closed));
        user.part<CacheDialog>().reject();
        QVERIFY(user.trigger("run") && user.window.state().run.report());
    }

    void aCheckpointAndItsClassGoToACurveAndAnExport()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        const QString code = QString::fromStdString(scratch.write("model.py", kModel));
        QProcess training;
        training.setWorkingDirectory(QFileInfo(code).path());
        training.start(QString::fromStdString(programPath("halfwise-python")), {code});
        QVERIFY(training.waitForFinished(120000));

        WindowDriver user;
        const WindowState& state = user.window.state();
        const auto& messages = user.part<Banner>("messages");
        QVERIFY(user.chooseFile("open", scratch.path("best.pth")));
        QVERIFY(user.drop(user.clickInTree("state_dict"), "bf16"));
        QVERIFY(user.chooseFile("open", code.toStdString()));
        auto& dialog = user.part<AttachDialog>();
        QVERIFY(settles(dialog));
        auto& arguments = user.part<QLineEdit>("arguments");
        QCOMPARE(arguments.text(), "cfg=cfg");
        QCOMPARE(user.part<QLineEdit>("shapes").text(), "x=[4, 4]");

        arguments.setText("cfg=None");
        QTest::keyClick(&arguments, Qt::Key_Return);
        QVERIFY(settles(dialog) && dialog.isVisible());
        VERIFY_CONTAINS(user.part<QPlainTextEdit>("problem").toPlainText(), "model.py\", line 6, in __init__");
        arguments.setText("cfg");
        click(user.part<QPushButton>("attachNow"));
        QVERIFY(settles(dialog) && user.settle() && !dialog.isVisible());
        QCOMPARE(state.plan.current(), Plan::uniform(DType::Bf16));
        auto& copy = *user.part<QWidget>("findingsDock").findChild<QPushButton*>("copyReplacement");
        click(copy);
        QCOMPARE(QGuiApplication::clipboard()->text(), "mixed = self.body(x).mm(torch.eye(6).to(x.dtype))");

        user.part<QTabWidget>().setCurrentWidget(&user.part<TrainingPanel>());
        click(user.part<QCheckBox>("masterWeights"));
        QVERIFY(state.plan.current().masterWeights && !state.run.isStale());
        QVERIFY(user.trigger("train"));
        const TrainingReport& curve = user.window.state().training.current()->report;
        QVERIFY(curve.options.recipe.masterWeights && curve.steps.at(48).loss < curve.steps[0].loss);
        QVERIFY(user.trigger("copyAsPython"));
        VERIFY_CONTAINS(QGuiApplication::clipboard()->text(), "fp32 master weights");

        QVERIFY(user.trigger("measure"));
        QCOMPARE(user.window.findChildren<Banner*>("benchmarkVerdict").size(), 2);
        QVERIFY(user.trigger("undo"));
        QVERIFY(!user.part<QCheckBox>("masterWeights").isChecked());
        VERIFY_CONTAINS(user.part<QLabel>("benchmarkHint").text(), "has changed");

        user.turnTo("Compare");
        user.part<QPushButton>("measureAll").click();
        QVERIFY(user.settle());
        VERIFY_CONTAINS(WindowDriver::cellsOf(user.part<QTableView>("comparison"), PlanFigures::Memory)[0], "B");

        QVERIFY(user.exportTo(scratch.path("out.pt2")));
        VERIFY_CONTAINS(messages.text(), "batch size will be fixed");
        QVERIFY(!std::filesystem::exists(scratch.path("out.pt2")));
        click(*messages.findChild<QPushButton*>());
        QVERIFY(user.settle() && std::filesystem::exists(scratch.path("out.pt2")));

        scratch.write("model.py", QString(kModel).replace("eye(6)", "eye(6).to(x.dtype)").toStdString());
        QVERIFY(user.trigger("recapture") && user.trigger("run"));
        QCOMPARE(state.plan.current().rules, Plan::uniform(DType::Bf16).rules);
        QVERIFY(state.run.report()->repairs.empty() && !copy.isVisible());
    }

    void aPipelineAsksForItsComponent()
    {
        const Scratch scratch;
        scratch.write("model_index.json", "{}");
        for (const std::string part : {"unet", "vae"}) {
            std::filesystem::create_directory(scratch.path(part));
            scratch.write(part + "/config.json", "{}");
            scratch.writeWeights(part + "/diffusion_pytorch_model.safetensors", {{part + "_weight", {1}}});
        }
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.path("model_index.json")));
        auto& picker = user.part<QInputDialog>();
        QCOMPARE(picker.comboBoxItems(), QStringList({"unet", "vae"}));
        picker.setTextValue("vae");
        picker.accept();
        QVERIFY(user.settle());
        QCOMPARE(user.window.state().model.tree()->tensors().at(0).name, "vae_weight");
    }
};

WINDOW_SUITE(OwnModelTest)
#include "OwnModelTest.moc"
