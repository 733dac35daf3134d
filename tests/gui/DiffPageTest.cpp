// Other people's files in the window: what differs between two checkpoints, and tensors that are stored quantised.

#include "app/gui/tree/TreeCells.h"
#include "app/gui/weights/WeightTable.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Returns a GGUF file with 32 values of 3 in q8_0, and then 256 in iq2_xxs, which Halfwise cannot decode.
std::string smallGguf()
{
    std::string bytes = "GGUF";
    const auto add = [&](std::uint64_t number, std::size_t width) {
        for (std::size_t byte = 0; byte < width; ++byte)
            bytes += static_cast<char>(number >> (8 * byte));
    };
    const auto describe = [&](const std::string& name, std::uint64_t count, std::uint64_t type, std::uint64_t offset) {
        add(name.size(), 8);
        bytes += name;
        add(1, 4);
        add(count, 8);
        add(type, 4);
        add(offset, 8);
    };
    add(3, 4);
    add(2, 8);
    add(0, 8);
    describe("a.weight", 32, 8, 0);
    describe("b.weight", 256, 16, 64);
    bytes.resize((bytes.size() + 31) / 32 * 32);
    add(0x3C00, 2); // the scale: 1 in fp16
    return bytes.append(32, 3).append(30 + 96, 0);
}

} // namespace

class DiffPageTest : public QObject
{
    Q_OBJECT

private slots:
    void changesComeByModuleWorstFirst()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile(
            "open", scratch.writeWeights("a.safetensors",
                                         {{"same.w", {1}}, {"near.w", {10}}, {"far.w", {1}}, {"gone.w", {1}}})));
        user.turnTo("Diff");
        QVERIFY(user.enter("otherCheckpoint", qt(scratch.write("bad.safetensors", "no checkpoint").string())));
        VERIFY_CONTAINS(user.message(), "bad.safetensors");

        const std::filesystem::path other =
            scratch.writeWeights("b.safetensors", {{"same.w", {1}}, {"near.w", {11}}, {"far.w", {3}}, {"new.w", {1}}});
        QVERIFY(user.enter("otherCheckpoint", qt(other.string())));
        VERIFY_CONTAINS(user.part<Banner>("diffVerdict").text(), "The worst is far.w");
        VERIFY_CONTAINS(user.part<Banner>("diffVerdict").text(), "The changes are in far.w and near.w.");
        auto& changes = user.part<QTableView>("changes");
        constexpr int kErrorColumn = 4;
        QCOMPARE(user.cellsOf(changes), (QStringList{"far", "near", "same"}));
        QCOMPARE(user.cellsOf(changes, kErrorColumn), (QStringList{"200%", "10%", "0%"}));
        QCOMPARE(user.cellsOf(user.part<QTableView>("unmatched")), (QStringList{"gone.w", "new.w"}));

        user.window.resize(2560, 1400);
        QTRY_VERIFY(changes.width() > 1500);
        QVERIFY(changes.columnWidth(0) < changes.fontMetrics().averageCharWidth() * 20);

        changes.sortByColumn(kErrorColumn, Qt::AscendingOrder);
        changes.selectRow(0);
        QCOMPARE(user.current(TreeCells::Name), "same");
        user.clickInTree("far");
        QCOMPARE(changes.currentIndex().row(), 2);

        QVERIFY(user.chooseFile("open", other));
        QCOMPARE(changes.model()->rowCount(), 0);
    }

    void quantisedTensorsShowTheirEncodingsAndValues()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.write("small.gguf", smallGguf())));
        user.clickInTree("a");
        QCOMPARE(user.current(TreeCells::Planned), "q8_0");
        QCOMPARE(user.current(TreeCells::Stored), "q8_0");
        QCOMPARE(user.current(TreeCells::Size), "34 B");
        QTRY_COMPARE(user.part<QLabel>("range").text(), "32 values, from 3 to 3");
        VERIFY_CONTAINS(user.part<Banner>("weightVerdict").text(), "cannot decode 256 values in b.weight");
        QCOMPARE(user.cellsOf(user.part<WeightTable>(), WeightTableModel::Stored), (QStringList{"iq2_xxs", "q8_0"}));
        QCOMPARE(user.cellsOf(user.part<WeightTable>(), WeightTableModel::Bits), (QStringList{"2.06", "8.5"}));
        VERIFY_CONTAINS(user.part<Banner>("coarseness").text(),
                        "iq2_xxs, with 2.06 bits a value, in 1 tensor: b.weight");
        user.part<Banner>("coarseness").findChild<QPushButton*>()->click();
        QCOMPARE(user.cellsOf(user.part<ModuleTreeView>()), QStringList{"b"});

        QCOMPARE(user.totalOf("stored q8_0"), "34 B");
        QCOMPARE(user.rowsOf("stored iq2_xxs"), QStringList{"b"});
        QVERIFY(user.part<Lane>("stored q8_0Lane").x() < user.part<Lane>("stored iq2_xxsLane").x());
        QVERIFY(!user.drop(user.clickInLane("stored q8_0", "a"), "fp16"));
        QVERIFY(user.openExample());
        QVERIFY(!user.window.findChild<Lane*>("stored q8_0Lane"));
    }
};

WINDOW_SUITE(DiffPageTest)
#include "DiffPageTest.moc"
