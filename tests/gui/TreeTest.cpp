#include "app/gui/tree/TreeDelegates.h"
#include "tests/gui/WindowDriver.h"
#include "tests/support/Fixtures.h"

#include <QHeaderView>

using namespace halfwise;
using namespace halfwise::test;

class TreeTest : public QObject
{
    Q_OBJECT

    static QStringList found(WindowDriver& user, const QString& filter)
    {
        user.part<QLineEdit>("filter").setText(filter);
        return WindowDriver::cellsOf(user.part<ModuleTreeView>());
    }

    static std::unique_ptr<QMimeData> dragOver(WindowDriver& user, const QString& name, Lane& lane)
    {
        std::unique_ptr<QMimeData> data(
            packItems(selectedItems(user.clickInTree(name)), user.window.state().model.generation()));
        QDragEnterEvent enter({9, 9}, Qt::CopyAction, data.get(), Qt::LeftButton, {});
        QCoreApplication::sendEvent(&lane, &enter);
        return data;
    }

private slots:
    void filtersFindNamesClassesDTypesAndFindings()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm"));
        const QStringList norms{"blocks.0.norm", "blocks.1.norm", "blocks.2.norm", "blocks.3.norm", "norm"};
        QCOMPARE(found(user, "NORM"), norms);
        QCOMPARE(found(user, "type:rms"), norms);
        QCOMPARE(found(user, "blocks.[12].norm"), norms.mid(1, 2));
        QCOMPARE(found(user, "head.b"), QStringList{"head.bias"});
        QCOMPARE(found(user, "finding:overflow"), norms.mid(3));
        QCOMPARE(found(user, "finding: blocks"), QStringList{"blocks.3.norm"});
        QCOMPARE(found(user, "stored:fp32"), QStringList{"(model)"});
        QCOMPARE(found(user, "dtype:fp32"), QStringList());
        QCOMPARE(user.part<QLabel>("matchCount").text(), "0 matches");

        QVERIFY(user.trigger("normsInFp32"));
        QCOMPARE(WindowDriver::cellsOf(user.part<ModuleTreeView>()), norms);
        QVERIFY(user.enter("filter", "blocks.*.norm") && user.press(user.part<ModuleTreeView>(), Qt::Key_2));
        QCOMPARE(user.rules(), QStringList({"*=fp16", "type:RMSNorm=fp32", "blocks.*.norm=bf16"}));
        QCOMPARE(found(user, ""), QStringList{"(model)"});
        QVERIFY(user.part<ModuleTreeView>().isExpanded(user.part<ModuleTreeView>().model()->index(0, 0)));
    }

    void theTreeOpensDownToTheBlocksAndKeepsItsNamesWhole()
    {
        const Scratch scratch;
        auto checkpoint =
            std::make_shared<Checkpoint>(*openCheckpoint(scratch.writeWeights("in.safetensors", {{"head.w", {1}}})));
        for (int block = 0; block < 12; ++block) {
            checkpoint->tensors.push_back(checkpoint->tensors[0]);
            checkpoint->tensors.back().name =
                "encoder.block." + std::to_string(block) + ".layer.0.relative_attention_bias.w";
        }
        WindowDriver user;
        user.window.state().open({checkpoint->path()}, std::make_shared<ModuleTree>(checkpoint), "blocks", {});
        auto& tree = user.part<ModuleTreeView>();
        const auto rowOf = [&](const char* path) {
            return tree.rows().indexOf(
                {Item::Kind::Module, user.window.state().model.tree()->findModule(path).value()});
        };
        QVERIFY(tree.isExpanded(rowOf("encoder")) && tree.isExpanded(rowOf("encoder.block")));
        QVERIFY(!tree.isExpanded(rowOf("encoder.block.3")) && !tree.isExpanded(rowOf("head")));
        QVERIFY(tree.isColumnHidden(TreeCells::Error) && tree.isColumnHidden(TreeCells::Headroom));

        tree.setFixedWidth(400);
        tree.expand(rowOf("encoder.block.3"));
        QTRY_VERIFY(tree.isExpanded(rowOf("encoder.block.3.layer.0"))); // only children open with their parent
        QVERIFY(user.settle());
        const QModelIndex longest = rowOf("encoder.block.3.layer.0.relative_attention_bias");
        QVERIFY(tree.visualRect(longest).width() >= widthOfName(longest, tree.fontMetrics()));
    }

    void aRunsFiguresAllFitOnASmallScreen()
    {
        WindowDriver user;
        QVERIFY(user.trigger("example:overflowing_norm") && user.trigger("normsInFp32") && user.trigger("run"));
        for (const int column : {TreeCells::Size, TreeCells::Peak, TreeCells::Headroom, TreeCells::Error})
            QVERIFY(!user.part<ModuleTreeView>().isColumnHidden(column));
    }

    void aModuleIsSelectedInEveryBlock()
    {
        WindowDriver user;
        QVERIFY(user.openExample());
        QAbstractItemView& tree = user.clickInTree("blocks.1.norm");
        QVERIFY(user.press(tree, Qt::Key_B) && user.drop(tree, "fp64"));
        QCOMPARE(user.rules(), QStringList{"blocks.*.norm=fp64"});
    }

    void columnsSortByValueAndKeepTheSelection()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(
            user.chooseFile("open", scratch.writeWeights("in.safetensors",
                                                         {{"h10.w", {3, 1, 1}}, {"h2.w", {-7e4}}, {"h9.w", {20, 0}}})));
        auto& tree = user.part<ModuleTreeView>();
        const auto sorted = [&](int column, Qt::SortOrder order, int shown = TreeCells::Name) {
            tree.sortByColumn(column, order);
            return WindowDriver::cellsOf(tree, shown, tree.model()->index(0, 0)).join(' ');
        };
        user.clickInTree("h9");
        QCOMPARE(sorted(TreeCells::Name, Qt::DescendingOrder), "h10 h9 h2");
        QCOMPARE(sorted(TreeCells::Size, Qt::AscendingOrder, TreeCells::Size), "4 B 8 B 12 B");
        QTRY_COMPARE(sorted(TreeCells::Peak, Qt::AscendingOrder, TreeCells::Peak), "3 20 70000");
        QCOMPARE(user.current(TreeCells::Name), "h9");
        QVERIFY(user.trigger("allFp16"));
        QCOMPARE(sorted(TreeCells::Headroom, Qt::AscendingOrder, TreeCells::Headroom), "none 3275× 21835×");
        QCOMPARE(user.current(TreeCells::Stored), "fp32");
        QCOMPARE(sorted(-1, Qt::AscendingOrder), "h2 h9 h10");
    }

    void aHoveringDragPreviewsItsBytes()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", {{"a.w", {1, 2, 3}}, {"b.w", {4}}})));
        auto& lane = user.part<Lane>("bf16Lane");
        const std::unique_ptr<QMimeData> data = dragOver(user, "a", lane);
        QCOMPARE(lane.findChild<QLabel*>("preview")->text(), "+6 B here\n10 B in all");
        QDragLeaveEvent leave;
        QCoreApplication::sendEvent(&lane, &leave);
        QVERIFY(!lane.findChild<QLabel*>("preview")->isVisible() && user.rules().isEmpty());
        QCOMPARE(user.totalOf("bf16"), "0 B");
    }

    void aDropKeepsWhatWasEditedWhileItHovered()
    {
        const Scratch scratch;
        WindowDriver user;
        QVERIFY(user.chooseFile("open", scratch.writeWeights("in.safetensors", {{"a.w", {1, 2, 3}}, {"b.w", {4}}})));
        auto& lane = user.part<Lane>("bf16Lane");
        const std::unique_ptr<QMimeData> data = dragOver(user, "a", lane);
        QVERIFY(user.trigger("allFp16"));
        QDropEvent drop({9, 9}, Qt::CopyAction, data.get(), Qt::LeftButton, {});
        QCoreApplication::sendEvent(&lane, &drop);
        QCOMPARE(user.totalOf("bf16"), "6 B");
        QCOMPARE(user.totalOf("fp16"), "2 B");
    }

    void tiesAreMarked()
    {
        const Scratch scratch;
        auto checkpoint = std::make_shared<Checkpoint>(
            *openCheckpoint(scratch.writeWeights("in.safetensors", {{"a.w", {1}}, {"b.w", {1}}, {"c.w", {1}}})));
        checkpoint->tensors[1].tiedTo = 0;
        WindowDriver user;
        user.window.state().open({checkpoint->path()}, std::make_shared<ModuleTree>(checkpoint), "tied", {});
        for (const QString name : {"a", "b.w", "c"})
            QCOMPARE(user.clickInTree(name).currentIndex().data(ModuleTreeModel::TiedRole).toBool(), name != "c");
        VERIFY_CONTAINS(user.clickInTree("a").currentIndex().data(Qt::ToolTipRole).toString(), "Tied to b.w");
    }
};

WINDOW_SUITE(TreeTest)
#include "TreeTest.moc"
