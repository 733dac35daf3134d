// The window follows the record of a real program under `halfwise watch`.

#include "app/gui/training/PeakPlot.h"
#include "core/base/Escaping.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QProcess>

using namespace halfwise;
using namespace halfwise::test;

class WatchPageTest : public QObject
{
    Q_OBJECT

private slots:
    void aGrowingRecordIsFollowedHereAndOnAServerUpToItsSnapshot()
    {
        const Scratch folder;
        folder.write("train.py", R"(
import torch
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4, bias=False), torch.nn.Identity(), torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.half().parameters(), 0.1)
for step in range(8):
    if step == 5:
        input()
        model[1].weight.data.fill_(6e4)
        model[0].bias.data.fill_(9)
    model(torch.randn(8, 4).half()).float().mean().backward()
    optimizer.step()
)");
        QProcess watcher;
        watcher.setWorkingDirectory(qt(folder.path("").string()));
        watcher.start(qt(programPath("halfwise").string()),
                      {"watch", "--record=run.h5", "--", qt(programPath("halfwise-python").string()), "train.py"});
        QTRY_VERIFY(std::filesystem::exists(folder.path("run.h5")));

        WindowDriver here;
        WindowDriver far;
        far.window.state().settings.setEngine(fmt::format("cd {}; exec {}", shellWord(folder.path("").string()),
                                                          shellWord(programPath("halfwise-engine").string())));
        here.window.controllers().opening.open({folder.path("run.h5")});
        far.window.controllers().opening.open({"run.h5"});
        const auto stepsIn = [](WindowDriver& user) {
            const TrainingRun* run = user.window.state().training.current();
            return run ? run->report.stepCount() : 0;
        };
        for (WindowDriver* user : {&here, &far}) {
            QTRY_COMPARE_WITH_TIMEOUT(stepsIn(*user), 5, 120000);
            QCOMPARE(user->part<Banner>("trainingVerdict").findChild<QLabel*>("mark")->text(), "Running");
            QVERIFY(!user->part<QPushButton>("openSnapshot").isVisible());
            QVERIFY(user->part<PeakPlot>().isVisible());
            QTRY_COMPARE(user->part<PeakPlot>().sheet().rows.size(), 1 + 5 * 3);
        }

        watcher.write("\n");
        QVERIFY(watcher.waitForFinished(120000) && watcher.exitCode() == 1);
        for (WindowDriver* user : {&here, &far}) {
            WindowState& state = user->window.state();
            QTRY_VERIFY_WITH_TIMEOUT(!state.training.current()->program()->isRunning, 60000);
            VERIFY_CONTAINS(user->part<Banner>("trainingVerdict").text(), "the forward pass of step 5, in 1.");

            QVERIFY(user->settle());
            auto& map = user->part<Plot>("headroom");
            map.replot();
            QTest::mouseClick(&map, Qt::LeftButton, {},
                              QPoint(qRound(map.xAxis->coordToPixel(2)), qRound(map.yAxis->coordToPixel(2))));
            QCOMPARE(state.training.step(), 2);
            QCOMPARE(state.model.nameOf(state.selection.item().value()), "3");

            user->part<QPushButton>("openSnapshot").click();
            QVERIFY(user->settle() && state.model.canRun() && state.run.result());
            QCOMPARE(state.run.result()->report.firstError()->module, "1");
            VERIFY_CONTAINS(user->message(), "This is the call that failed.");
            user->part<Banner>("messages").findChild<QPushButton*>()->click();
            QTRY_COMPARE_WITH_TIMEOUT(stepsIn(*user), 8, 60000);
        }
    }

    void theCulpritKeepsItsLineAndItsColourUnderTheFix()
    {
        const Scratch folder;
        folder.write("train.py", R"(
import torch
class Exp(torch.nn.Module):
    def forward(self, x):
        return x.exp().log()
model = torch.nn.Sequential(*[torch.nn.LayerNorm(4) for _ in range(4)], Exp(), torch.nn.LayerNorm(4)).half()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(6):
    model[3].bias.data.fill_(3 * step)
    model(torch.randn(8, 4).half()).float().mean().backward()
    optimizer.step()
)");
        WindowDriver user;
        const auto penOf = [&](const QString& module) {
            auto& plot = user.part<Plot>("peaks");
            for (int index = 0; index < plot.graphCount(); ++index) {
                if (plot.graph(index)->name() == module)
                    return plot.graph(index)->pen();
            }
            return QPen(Qt::NoPen);
        };
        user.part<QAbstractButton>("watchTask").click();
        QVERIFY(user.settle());
        user.part<QLineEdit>("script").setText(qt(folder.path("train.py").string()));
        QVERIFY(user.settle());
        user.part<QPushButton>("startTask").click();
        QVERIFY(user.settle());
        QTRY_VERIFY(penOf("4").widthF() > 2);
        const std::array before{penOf("4"), penOf("3")};

        user.part<QPushButton>("openSnapshot").click();
        QVERIFY(user.settle() && user.enter("newRule", "4=fp32"));
        user.part<Banner>("messages").findChild<QPushButton*>()->click();
        QVERIFY(user.settle());
        VERIFY_CONTAINS(user.message(), "has held");
        QTRY_COMPARE((std::array{penOf("4"), penOf("3")}), before);
    }

    void theOptimisersOptionsReachTheRun()
    {
        WindowDriver user;
        QVERIFY(user.openExample());
        user.part<QSpinBox>("steps").setValue(2);
        user.part<QComboBox>("optimizer").setCurrentText("SGD");
        user.part<QLineEdit>("eps").setText("for AdamW alone");
        user.part<QLineEdit>("momentum").setText("much");
        QVERIFY(user.trigger("train"));
        VERIFY_CONTAINS(user.message(), "'much' is no momentum");
        user.part<QLineEdit>("momentum").setText("0.9");
        user.part<QLineEdit>("accumulate").setText("2");
        QVERIFY(user.trigger("train"));
        QCOMPARE(user.window.state().training.current()->report.options.recipe.optimizer.changes(),
                 "momentum 0.9, accumulate 2");
    }
};

WINDOW_SUITE(WatchPageTest)
#include "WatchPageTest.moc"
