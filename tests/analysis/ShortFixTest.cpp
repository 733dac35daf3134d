// The few patterns that stand for a fix of many modules.

#include "core/analysis/fixes/ShortFix.h"
#include "core/plan/Totals.h"

#include <QTest>

#include <random>

using namespace halfwise;

namespace {

/// Twelve blocks of two layers, each with a small norm, a large linear layer and a dropout.
ModuleTree blocksTree()
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->modules = {{"", "Net"}, {"net", "Stack"}, {"net.block", "ModuleList"}};
    for (int index = 0; index < 12; ++index) {
        const std::string block = "net.block." + std::to_string(index);
        checkpoint->modules.push_back({block, "Block"});
        for (const std::string& layer : {block + ".0", block + ".1"}) {
            checkpoint->modules.push_back({layer, "Layer"});
            for (const auto& [name, values] : {std::pair{".norm", 8}, {".dense", 100'000}, {".dropout", 0}}) {
                checkpoint->modules.push_back({layer + name, "Leaf"});
                if (values > 0)
                    checkpoint->tensors.push_back(
                        {layer + name + ".weight", {DType::Fp32, {values}, {1}, {}, {}}, TensorRole::Parameter});
            }
        }
    }
    checkpoint->hasGraph = true;
    return ModuleTree(checkpoint);
}

} // namespace

class ShortFixTest : public QObject
{
    Q_OBJECT

private slots:
    void aResidualPathBecomesAFewPatternsThatSpareTheLargeLayers()
    {
        const ModuleTree tree = blocksTree();
        Edits edits{{Edit::Reach::OwnCode, DType::Fp32, "net.block.2.1"},
                    {Edit::Reach::OwnCode, DType::Fp32, "net.block.2.1.dense"}};
        for (int block = 3; block < 12; ++block) {
            for (const char* part : {"", ".0", ".0.norm", ".1", ".1.norm"})
                edits.insert({Edit::Reach::OwnCode, DType::Fp32, "net.block." + std::to_string(block) + part});
        }
        QCOMPARE(fixOf(edits).rules.size(), 8U);
        QCOMPARE(asOptions(shortFixOf(edits, tree, resolve(Plan::uniform(DType::Fp16), tree))).c_str(),
                 "--set 'own:net.*[0-9]=fp32' --set 'net.block.2.1.dense=fp32' --set 'net.*norm=fp32'");
    }

    void itMakesEveryEditAndCostsNextToNothingMore()
    {
        const ModuleTree tree = blocksTree();
        const Plan plan{{{"*", DType::Fp16}, {"net.block.5.1.norm", DType::Fp64}}};
        const Resolution before = resolve(plan, tree);
        std::mt19937 random(3);
        for (int round = 0; round < 40; ++round) {
            Edits edits;
            for (std::size_t index = 0; index < tree.modules().size(); ++index) {
                const std::string& path = tree.modules()[index].path;
                if (before.dtypeOf(index) == DType::Fp16 && random() % (path.ends_with("dense") ? 12 : 3) == 0)
                    edits.insert({Edit::Reach::OwnCode, DType::Fp32, path});
            }
            const Fix fix = shortFixOf(edits, tree, before);
            const Resolution exact = resolve(withFix(plan, fixOf(edits)), tree);
            const Resolution after = resolve(withFix(plan, fix), tree);
            for (std::size_t index = 0; index < tree.modules().size(); ++index)
                QVERIFY(exact.dtypeOf(index) == DType::Fp16 || after.dtypeOf(index) == exact.dtypeOf(index));
            QVERIFY(sumOfAll(tree, after).allBytes() < sumOfAll(tree, exact).allBytes() + 1000);
            QVERIFY(fix.rules.size() <= fixOf(edits).rules.size());
        }
    }
};

QTEST_APPLESS_MAIN(ShortFixTest)
#include "ShortFixTest.moc"
