#include "app/gui/weights/WeightTable.h"
#include "app/gui/weights/WeightsPanel.h"
#include "app/gui/widgets/Banner.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QPushButton>
#include <QSignalSpy>

using namespace halfwise;
using namespace halfwise::test;

namespace {

bool openAndScan(WindowDriver& user, const std::filesystem::path& path, const QString& action = "open")
{
    return user.chooseFile(action, path) &&
           QTest::qWaitFor([&] { return user.part<WeightsPanel>().scan().isFinished(); }, 60000);
}

QString textOf(WindowDriver& user, const QString& label)
{
    return user.part<QLabel>(label).text();
}

const std::map<std::string, std::vector<float>> kWeights{{"bn.var", {1e5, 2}}, {"fc.weight", {-1, 1e-9F, 0}}};

} // namespace

class WeightsPageTest : public QObject
{
    Q_OBJECT

private slots:
    void weightsAloneShowWhatEachDTypeWouldDo()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(openAndScan(user, scratch.writeWeights("in.safetensors", kWeights)));
        QCOMPARE(textOf(user, "range"), "5 values, from -1 to 1e5; 1 zero");
        auto& verdict = user.part<Banner>("weightVerdict");
        QCOMPARE(verdict.text(), "fp16 would make 1 value in bn.var infinite.");

        user.clickInTree("fc");
        QCOMPARE(textOf(user, "fp16Overflow"), "0");
        QCOMPARE(textOf(user, "fp16Flushed"), "1");
        QCOMPARE(textOf(user, "bf16Flushed"), "0");
        QTest::mouseClick(verdict.findChild<QPushButton*>(), Qt::LeftButton);
        QCOMPARE(textOf(user, "fp16Overflow"), "1");
        QCOMPARE(textOf(user, "bf16Error"), "0.16%"); // 1e5 becomes 99840

        QVERIFY(user.drop(user.clickInTree(""), "fp16"));
        VERIFY_CONTAINS(verdict.text(), "The plan makes 1 value in bn.var infinite");
        auto& table = user.part<WeightTable>();
        table.sortByColumn(WeightTableModel::Max, Qt::AscendingOrder);
        table.selectRow(1);
        QVERIFY(user.drop(table, "fp32"));
        VERIFY_CONTAINS(verdict.text(), "No weight overflows under the plan. It flushes 1 value in fc.weight");
    }

    void aDestroyedTensorIsNamedAndCanBeKept()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(openAndScan(user, scratch.writeWeights("in.safetensors", {{"fc.weight", {1, 2}},
                                                                          {"fc.lora_B", {1e-9F, -2e-9F}},
                                                                          {"optimizer.0.exp_avg_sq", {1e-12F}}})));
        QVERIFY(user.drop(user.clickInTree(""), "fp16"));
        QCOMPARE(user.totalOf("fp32"), "4 B");
        auto& verdict = user.part<Banner>("weightVerdict");
        QTRY_VERIFY(verdict.text().contains("destroys 1 tensor:\n  fc.lora_B is destroyed in fp16"));

        QVERIFY(user.exportTo(scratch.path("out.safetensors")));
        auto& messages = user.part<Banner>("messages");
        VERIFY_CONTAINS(messages.text(), "--set 'fc.lora_B=fp32'");
        QVERIFY(!std::filesystem::exists(scratch.path("out.safetensors")));
        QTest::mouseClick(messages.findChild<QPushButton*>(), Qt::LeftButton);
        QVERIFY(user.settle());
        QVERIFY(std::filesystem::exists(scratch.path("out.safetensors")));

        QVERIFY(user.trigger("export"));
        QTRY_VERIFY(user.part<Banner>("weightRisk").text().contains("fc.lora_B"));
        QTest::mouseClick(user.part<Banner>("weightRisk").findChild<QPushButton*>(), Qt::LeftButton);
        QTRY_VERIFY(user.part<Banner>("weightRisk").text().startsWith("No weight overflows"));
        QCOMPARE(user.totalOf("fp32"), "12 B");
    }

    void nothingIsSavedOverTheOpenWeights()
    {
        const Scratch scratch;
        WindowDriver user;
        const auto path = scratch.writeWeights("in.safetensors", kWeights);
        const std::string before = scratch.read("in.safetensors");
        QVERIFY(openAndScan(user, path));
        Controllers& controllers = user.window.controllers();
        int failures = 0;
        connect(&controllers.messages, &Messages::posted, this,
                [&](const Message& message) { failures += message.kind == Message::Kind::Failure; });
        controllers.plans.save(QString::fromStdString(path));
        controllers.projects.saveReport(QString::fromStdString(path));
        controllers.projects.save(QString::fromStdString(path), [&] { failures = 0; });
        QVERIFY(user.settle());
        QCOMPARE(failures, 3);
        QCOMPARE(scratch.read("in.safetensors"), before);
    }

    void eachKindOfExportReopensWithItsPlan_data()
    {
        QTest::addColumn<QString>("name");
        for (const char* name : {"out.safetensors", "out.pt", "out.h5"})
            QTest::newRow(name) << name;
    }

    void eachKindOfExportReopensWithItsPlan()
    {
        QFETCH(QString, name);
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(openAndScan(user, scratch.writeWeights("in.safetensors", kWeights)));
        QVERIFY(user.drop(user.clickInTree("fc"), "bf16"));
        const std::vector<Rule> rules = user.window.state().plan.current().rules;
        QVERIFY(user.exportTo(scratch.path(name.toStdString())));
        QVERIFY(openAndScan(user, scratch.path(name.toStdString())));
        QCOMPARE(user.window.state().model.title(), name);
        QVERIFY(user.window.state().plan.current().rules == rules);
        QCOMPARE(user.rowsOf("bf16"), QStringList{"fc"});
    }

    void aFolderOpensAsOneCheckpoint()
    {
        const Scratch scratch;
        std::filesystem::create_directory(scratch.path("net"));
        scratch.writeWeights("net/1.safetensors", {{"a.w", {1}}});
        scratch.writeWeights("net/2.safetensors", {{"b.w", {2, 3}}});
        scratch.write("net/model.safetensors.index.json",
                      R"({"weight_map": {"a.w": "1.safetensors", "b.w": "2.safetensors"}})");
        WindowDriver user;
        QVERIFY(openAndScan(user, scratch.path("net"), "openFolder"));
        QCOMPARE(textOf(user, "range"), "3 values, from 1 to 3");
    }

    void aSourceThatChangesCostsNoWork()
    {
        const Scratch scratch;
        WindowDriver user;
        const auto path = scratch.writeWeights("in.safetensors", {{"fc.weight", std::vector<float>(100'000, 1)}});
        QVERIFY(openAndScan(user, path));
        QVERIFY(user.drop(user.clickInTree("fc"), "bf16"));
        scratch.writeWeights("next", kWeights);
        scratch.write("in.safetensors", scratch.read("next")); // in place and shorter, as torch.save overwrites

        QVERIFY(user.exportTo(scratch.path("out.safetensors")));
        auto& messages = user.part<Banner>("messages");
        VERIFY_CONTAINS(messages.text(), "has changed since it was opened");
        QVERIFY(!std::filesystem::exists(scratch.path("out.safetensors")));
        QTest::mouseClick(messages.findChild<QPushButton*>(), Qt::LeftButton);
        QVERIFY(user.settle());
        QCOMPARE(user.totalOf("bf16"), "6 B");
    }

    void theSearchForDestroyedWeightsStopsAndResumes()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(openAndScan(user, scratch.writeWeights("in.safetensors", kWeights)));
        const WeightScan& scan = user.part<WeightsPanel>().scan();
        auto& stop = user.part<QPushButton>("stopScan");
        QTRY_VERIFY(!stop.isVisible());
        user.part<QAction>("allFp16").trigger();
        QVERIFY(scan.isSeekingDamage() && stop.isVisible());
        stop.click();
        QTRY_COMPARE(stop.text(), "Scan Again");
        stop.click();
        QTRY_VERIFY(scan.isFinished() && !scan.isSeekingDamage() && !stop.isVisible());
    }
};

WINDOW_SUITE(WeightsPageTest)
#include "WeightsPageTest.moc"
