// The bar of lanes, and low-bit formats in it: moving, undoing, the tree, the rounding, and the pages that take no
// formats.

#include "app/gui/lanes/LaneRow.h"
#include "app/gui/tree/TreeCells.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QMenu>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// The window on the example, whose layers are 16, 48 and 192 wide.
class LaneUser : public WindowDriver
{
public:
    void typeLane(const QString& name)
    {
        QMenu& menu = *part<QToolButton>("addLane").menu();
        menu.popup({});
        auto& field = *menu.findChild<QLineEdit*>("laneName");
        field.setText(name);
        QTest::keyClick(&field, Qt::Key_Return);
        advice = menu.isVisible() ? menu.findChild<QLabel*>("laneAdvice")->text() : QString();
        menu.close();
        QCoreApplication::processEvents();
    }

    QString labelOf(const QString& lane, const char* name)
    {
        return part<Lane>(lane + "Lane").findChild<QLabel*>(name)->text();
    }
    QRect placeOf(const QWidget& widget) { return {widget.mapTo(&window, QPoint()), widget.size()}; }

    bool hasLane(const QString& name) { return window.findChild<Lane*>(name + "Lane") != nullptr; }
    PlanState& plan() { return window.state().plan; }
    std::size_t quantisedCount() { return plan().resolution().formats.size(); }

    QString advice; ///< What the menu says, if it has stayed open after a name was typed.
};

} // namespace

class FormatLanesTest : public QObject
{
    Q_OBJECT

private slots:
    void aLaneSumsUpItsRowsAndListsThemOnAClick()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allFp16"));
        QCOMPARE(user.labelOf("fp16", "summary"), "the whole model");
        QCOMPARE(user.labelOf("fp16", "share"), "100%");
        QVERIFY(user.enter("newRule", "blocks.*.norm=fp32") && user.enter("newRule", "blocks.[1-3].up=bf16"));
        QCOMPARE(user.labelOf("fp32", "summary"), "blocks.*.norm");
        QCOMPARE(user.labelOf("bf16", "summary"), "blocks.[1-3].up");
        QCOMPARE(user.labelOf("fp16", "summary"), "everything else");
        QVERIFY(user.part<Lane>("fp64Lane").width() < user.part<Lane>("fp32Lane").width() / 2);

        QAbstractItemView& list = user.clickInLane("fp32", "blocks.2.norm");
        QVERIFY(list.isVisible() && user.drop(list, "fp64"));
        QCOMPARE(user.labelOf("fp32", "summary"), "blocks.[013].norm");
        QVERIFY(user.press(list, Qt::Key_Escape) && !list.isVisible());
        user.clickInLane("fp32", "blocks.0.norm");
        user.clickInTree("head");
        QVERIFY(!list.isVisible());
    }

    void theLanesGrowDuringADragAndMoveNothing()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allInt8") && user.trigger("normsInFp32"));
        const std::unique_ptr<QMimeData> data(packItems({Item()}, user.window.state().model.generation()));
        const auto& row = user.part<LaneRow>();
        const auto& tree = user.part<ModuleTreeView>();
        const QList<Lane*> lanes = row.findChildren<Lane*>();
        const auto laneAt = [&](QPoint place) {
            return std::ranges::find_if(
                lanes, [&](const Lane* lane) { return lane->isVisible() && user.placeOf(*lane).contains(place); });
        };
        const QRect bar = user.placeOf(row);
        const QRect rows = user.placeOf(tree);
        const QRect chip = user.placeOf(user.part<Lane>("bf16Lane"));
        QVERIFY(bar.height() < row.fontMetrics().height() * 3);

        std::vector<QPoint> starts{rows.center(), {bar.center().x(), bar.bottom() + 8}};
        for (const Lane* lane : lanes) {
            if (lane->isVisible())
                starts.push_back(user.placeOf(*lane).center());
        }
        for (const QPoint start : starts) {
            const auto before = laneAt(start);
            QDragEnterEvent enter(start, Qt::CopyAction, data.get(), Qt::LeftButton, {});
            QCoreApplication::sendEvent(user.window.windowHandle(), &enter);
            QCoreApplication::processEvents();
            QCOMPARE_GT(user.part<Lane>("bf16Lane").height(), chip.height() * 2);
            QVERIFY(laneAt(start) == before && user.placeOf(tree) == rows && user.placeOf(row) == bar);
            QDragLeaveEvent leave;
            QCoreApplication::sendEvent(user.window.windowHandle(), &leave);
            QCOMPARE(user.placeOf(user.part<Lane>("bf16Lane")), chip);
        }
    }

    void aLaneIsAddedFilledEmptiedAndRemoved()
    {
        LaneUser user;
        QVERIFY(user.openExample());
        user.typeLane("int9");
        VERIFY_CONTAINS(user.advice, "'int9' is no low-bit format");
        user.typeLane("INT8");
        QVERIFY(user.advice.isEmpty() && user.hasLane("int8_channel"));

        QVERIFY(user.drop(user.clickInTree("blocks"), "int8_channel"));
        QCOMPARE(user.rules(), QStringList{"blocks=int8_channel"});
        QCOMPARE(user.rowsOf("int8_channel"), QStringList{"blocks, linear layers"});
        QCOMPARE(user.rowsOf("fp32"), QStringList{"(model), the rest"});
        QCOMPARE(user.current(TreeCells::Planned), "int8, mixed");
        user.clickInTree("blocks.0.up.weight");
        QCOMPARE(user.current(TreeCells::Planned), "int8_channel");
        QCOMPARE(user.current(TreeCells::Size), "10.0 kB"); // 192 × 48 codes, and 192 scales in fp32

        QVERIFY(user.drop(user.clickInTree("blocks.0.up"), "fp32"));
        QCOMPARE(user.quantisedCount(), 7);
        QVERIFY(user.trigger("undo"));
        QVERIFY(user.drop(user.clickInLane("int8_channel", "blocks, linear layers"), "fp32"));
        QCOMPARE(user.rules(), QStringList());
        user.part<Lane>("int8_channelLane").findChild<QToolButton*>("removeLane")->click();
        QVERIFY(!user.hasLane("int8_channel"));
        QVERIFY(user.trigger("undo"));
        QCOMPARE(user.rowsOf("int8_channel"), QStringList{"blocks, linear layers"});
    }

    void aMixedModuleIsNamedForMostOfItsBytes()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allFp16") && user.enter("newRule", "own:blocks.1=fp32"));
        const auto mixtureOf = [&](const QString& name) {
            return user.clickInTree(name).currentIndex().data(ModuleTreeModel::MixtureRole).value<Mixture>();
        };
        QVERIFY(mixtureOf("blocks.0").shares.empty());
        const Mixture wideCode = mixtureOf("blocks.1");
        QVERIFY(wideCode.name == "fp16" && wideCode.others == 1);
        QCOMPARE(wideCode.shares.back(), Totals::Share("fp32", 0));

        QVERIFY(user.enter("newRule", "blocks=int8") && user.enter("newRule", "blocks.[23]=int8_g16"));
        const Mixture quantised = mixtureOf("blocks");
        QVERIFY(quantised.name == "int8" && quantised.others == 2 && quantised.shares.size() == 4);
        QVERIFY(std::ranges::is_sorted(quantised.shares, std::greater(), &Totals::Share::second));
    }

    void whatDoesNotFitSaysWhyAndChangesNothing()
    {
        LaneUser user;
        QVERIFY(user.openExample());
        user.typeLane("int4");
        user.drop(user.clickInTree("head"), "int4_g128_asym");
        VERIFY_CONTAINS(user.message(), "head is 48 wide");
        user.drop(user.clickInTree("norm"), "int4_g128_asym");
        VERIFY_CONTAINS(user.message(), "reaches no linear layer");
        QVERIFY(!user.window.findChild<Banner*>("laneRefusal"));
        QCOMPARE(user.plan().undoStack().count(), 0);

        user.clickInTree("norm");
        QMenu& formats = *user.clickInTree("head", Qt::ControlModifier).findChild<QMenu*>("formatMenu");
        emit formats.aboutToShow();
        formats.actions().at(0)->trigger(); // the norm stays behind
        QCOMPARE(user.rules(), QStringList{"head=int8_channel"});
    }

    void aRowOfALaneMovesOnlyWhatTheLaneHolds()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allInt4"));
        QCOMPARE(user.rules(), QStringList{"*=int4_g16_asym"});
        QVERIFY(user.drop(user.clickInLane("fp32", "(model), the rest"), "bf16"));
        QCOMPARE(user.rules(), (QStringList{"*=bf16", "*=int4_g16_asym"}));
        QVERIFY(user.drop(user.clickInLane("int4_g16_asym", "(model), linear layers"), "fp32"));
        QCOMPARE(user.quantisedCount(), 0);
        user.clickInTree("norm");
        QCOMPARE(user.current(TreeCells::Planned), "bf16");
        user.clickInTree("head");
        QCOMPARE(user.current(TreeCells::Planned), "fp32");
    }

    void ownCodeMovesAsOneRule()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allFp16") && user.enter("newRule", "own:blocks.?=fp32"));
        QAbstractItemView& list = user.clickInLane("fp32", "blocks.0 itself");
        list.selectAll();
        QVERIFY(user.drop(list, "bf16"));
        QCOMPARE(user.rules().mid(2), QStringList{"own:blocks.[0-3]=bf16"});
    }

    void manyLanesStayInSightAndAClickListsOne()
    {
        LaneUser user;
        QVERIFY(user.openExample());
        const int least = user.window.minimumSizeHint().width();
        QVERIFY(user.enter("newRule", "blocks.1=int8") && user.enter("newRule", "head=int8+a"));
        for (const char* name : {"fp8", "nvfp4", "int2_g8", "int3_g8", "int4_g8", "int5_g8", "int6_g8", "int7_g8"})
            user.typeLane(name);
        QVERIFY(user.settle());
        QCOMPARE(user.window.minimumSizeHint().width(), least);
        for (const LowBitFormat& format : user.plan().formatLanes()) {
            const Lane& lane = user.part<Lane>(qt(format.name()) + "Lane");
            QVERIFY(!lane.visibleRegion().isEmpty());
            QVERIFY(std::abs(lane.geometry().center().y() - user.part<LaneRow>().rect().center().y()) <= 1);
        }
        QCOMPARE(user.labelOf("int8_channel+a", "title"), "int8");
        QCOMPARE(user.labelOf("int8_channel+a", "summary"), "channel+a");
        QVERIFY(user.drop(user.clickInTree("embed"), "int2_g8"));

        QTest::mouseClick(&user.part<Lane>("int8_channelLane"), Qt::LeftButton, {}, {20, 12});
        user.part<QTableView>("int8_channelLaneRows").parent()->findChild<QPushButton*>("showLaneInTree")->click();
        QCOMPARE(user.cellsOf(user.part<ModuleTreeView>()), (QStringList{"blocks.1.up", "blocks.1.down"}));
    }

    void theRoundingIsAnEditThatRunsAndProjectsFollow()
    {
        const Scratch scratch;
        qputenv("XDG_CACHE_HOME", scratch.path("cache").c_str());
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allInt4") && user.trigger("run"));
        const std::optional<double> nearest = user.window.state().run.report()->error();
        auto& rounding = user.part<QComboBox>("rounding");
        QTest::keyClick(&rounding, Qt::Key_Down);
        VERIFY_CONTAINS(rounding.currentText(), "GPTQ on");
        QVERIFY(user.window.state().run.isStale() && user.trigger("run"));
        QVERIFY(user.window.state().run.currentReport());
        QVERIFY(user.window.state().run.report()->error() < nearest);
        QVERIFY(user.plan().current().codes.empty());
        QVERIFY(!user.plan().current().calibration.value().digest.empty());
        user.turnTo("Errors");
        QVERIFY(user.cellsOf(user.part<QTableView>("errorTable"), 1).contains("int4_g16_asym"));

        const Plan saved = user.plan().current();
        QVERIFY(user.chooseFile("saveProject", scratch.path("work.halfwise")) && user.trigger("undo"));
        QCOMPARE(rounding.currentText(), "nearest");
        LaneUser other;
        QVERIFY(other.chooseFile("open", scratch.path("work.halfwise")));
        QVERIFY(other.plan().current().runsLike(saved) && other.hasLane("int4_g16_asym"));

        Plan elsewhere = saved;
        elsewhere.calibration = Calibration{{{"data", "<b>notes.txt"}}};
        user.plan().replace(elsewhere, {});
        QCOMPARE(rounding.currentText(), "GPTQ on <b>notes.txt");
        QTest::keyClick(&rounding, Qt::Key_Down);
        QVERIFY(user.plan().current().runsLike(saved));
    }

    void trainingAndExportSayWhatTheyCannotTake()
    {
        LaneUser user;
        QVERIFY(user.openExample() && user.trigger("allInt8") && user.trigger("train"));
        VERIFY_CONTAINS(user.message(), "Training takes dtypes alone");
        VERIFY_CONTAINS(user.part<Banner>("trainingRefusal").text(), "no low-bit formats");
        QVERIFY(user.window.state().training.all().empty() && !user.part<QPushButton>("trainOrStop").isEnabled());

        QVERIFY(user.trigger("export"));
        VERIFY_CONTAINS(user.part<QComboBox>("exportFormat").currentText(), "compressed-tensors");
        VERIFY_CONTAINS(user.part<QLabel>("exportSizes").text(), "in int8_channel");
        VERIFY_CONTAINS(user.part<Banner>("fileRisk").text(), "Only transformers loads");
        user.part<QLineEdit>("exportPath").setText("out.safetensors");
        QVERIFY(user.settle());
        VERIFY_CONTAINS(user.part<Banner>("fileRisk").text(), "is a file");
        QVERIFY(!user.part<QPushButton>("exportNow").isEnabled());
    }
};

WINDOW_SUITE(FormatLanesTest)
#include "FormatLanesTest.moc"
