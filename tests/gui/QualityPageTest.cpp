// From a dropped table to the samples whose answer changes, on the real widgets and a small classifier.

#include "app/gui/data/DataPanel.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QProcess>
#include <QTableWidget>
#include <QTextBrowser>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Saves a classifier that overflows in fp16 on the word "loud" alone.
constexpr const char* kClassifier = R"(import tokenizers, torch, transformers as hf
core = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "<b>calm": 1, "loud": 2}, "?"))
core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="?").save_pretrained("model")
torch.manual_seed(0)
model = hf.BertForSequenceClassification(hf.BertConfig(
    vocab_size=3, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1,
    id2label={0: "no", 1: "yes"}))
model.bert.embeddings.word_embeddings.weight.data[2, 0] = 6e4
model.bert.embeddings.token_type_embeddings.weight.data[0, 0] = 1e4
model.save_pretrained("model")
)";

class QualityPage : public WindowDriver
{
public:
    bool dropOnData(const std::string& path)
    {
        QMimeData data;
        data.setUrls({QUrl::fromLocalFile(qt(path))});
        const auto& panel = part<DataPanel>();
        const QPoint place = panel.mapTo(&window, panel.rect().center());
        QDragEnterEvent enter(place, Qt::CopyAction, &data, Qt::LeftButton, {});
        QDropEvent drop(place, Qt::CopyAction, &data, Qt::LeftButton, {});
        QCoreApplication::sendEvent(window.windowHandle(), &enter);
        return QCoreApplication::sendEvent(window.windowHandle(), &drop) && drop.isAccepted() && settle();
    }

    bool chooseColumn(const QString& role, const QString& column)
    {
        QCoreApplication::sendPostedEvents(nullptr, QEvent::DeferredDelete);
        auto& box = part<QComboBox>(role + "Column");
        box.setCurrentText(column);
        emit box.activated(box.currentIndex());
        return settle();
    }

    bool clickButton(const QString& name)
    {
        QTest::mouseClick(&part<QPushButton>(name), Qt::LeftButton);
        return settle();
    }
};

} // namespace

class QualityPageTest : public QObject
{
    Q_OBJECT

private slots:
    void aDroppedTableIsMappedEvaluatedAndOneSampleWatched()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        QProcess saving;
        saving.setWorkingDirectory(qt(scratch.path("").string()));
        saving.start(qt(programPath("halfwise-python").string()), {"-c", kClassifier});
        QVERIFY(saving.waitForFinished(120000) && saving.exitCode() == 0);

        QualityPage user;
        const WindowState& state = user.window.state();
        user.window.controllers().opening.open({scratch.path("model")});
        QVERIFY(user.settle() && user.drop(user.clickInTree(""), "fp16"));
        user.turnTo("Data");
        QVERIFY(user.settle());
        QVERIFY(user.dropOnData(scratch.write("t.csv", "Words;Label\n<b>calm;No\n<b>calm loud;YES\n<b>calm ?;no\n")));
        VERIFY_CONTAINS(user.part<Banner>("dataStatus").text(), "'Words', 'Label'");
        QVERIFY(state.model.model().source->data.empty());
        QVERIFY(user.chooseColumn("text", "Words"));
        const auto& samples = user.part<QTableView>("dataSamples");
        QCOMPARE(WindowDriver::cellsOf(samples, 1), QStringList({"<b>calm", "<b>calm loud", "<b>calm ?"}));
        QCOMPARE(WindowDriver::cellsOf(samples, 3), QStringList({"no", "yes", "no"}));
        QCOMPARE(user.rules(), QStringList("*=fp16"));

        QVERIFY(user.trigger("evaluate"));
        const auto& verdict = user.part<Banner>("qualityVerdict");
        VERIFY_CONTAINS(verdict.text(), "inf or NaN for 1 of 3 samples");
        QCOMPARE(WindowDriver::cellsOf(user.part<QTableView>("metricTable")),
                 QStringList({"accuracy", "kl", "agreement"}));
        QCOMPARE(WindowDriver::cellsOf(user.part<QTableView>("metricTable"), 1).at(2),
                 qt(metricNamed("agreement").meaning));
        QCOMPARE(WindowDriver::cellsOf(user.part<QTableView>("changedSamples")), QStringList("1"));
        VERIFY_CONTAINS(user.part<QualityPanel>().findChild<QTextBrowser*>("sampleText")->toPlainText(),
                        "<b>calm loud");

        QVERIFY(user.clickButton("watchSample"));
        QCOMPARE(state.run.report()->samples->used, std::vector<std::uint64_t>{1});
        QCOMPARE(state.run.report()->firstError()->module, "bert.embeddings");

        QVERIFY(user.drop(user.clickInTree("bert"), "fp32"));
        user.turnTo("Quality");
        VERIFY_CONTAINS(verdict.text(), "have changed since");
        QVERIFY(user.enter("requirements", "agreement=1"));
        VERIFY_CONTAINS(verdict.text(), "is no requirement");
        QVERIFY(user.enter("requirements", "agreement>=1"));
        VERIFY_CONTAINS(verdict.text(), "It meets agreement>=1");
        QCOMPARE(state.quality.result()->report.samples(), 3U);
    }
};

WINDOW_SUITE(QualityPageTest)
#include "QualityPageTest.moc"
