#include "core/plan/Totals.h"
#include "tests/support/Fixtures.h"

#include "core/base/JsonFields.h"

#include <random>

using namespace halfwise;

namespace {

/// Two blocks of linear layers, with a norm each, between an embedding and a head that is tied to it.
ModuleTree smallModel()
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    const auto add = [&](const std::string& path, const char* type, std::vector<std::int64_t> shape) {
        checkpoint->modules.push_back({path, type});
        checkpoint->tensors.push_back({path + ".weight", TensorData::decoded({}, DType::Fp32, std::move(shape), path)});
    };
    add("table", "Embedding", {10, 64});
    for (const std::string block : {"blocks.0", "blocks.1"}) {
        add(block + ".norm", "LayerNorm", {64});
        for (const char* name : {".q_proj", ".k_proj", ".out"})
            add(block + name, "Linear", {40, 64});
    }
    add("head", "Linear", {10, 64});
    checkpoint->tensors.back().tiedTo = 0;
    return ModuleTree(checkpoint);
}

Plan planOf(std::initializer_list<const char*> rules)
{
    Plan plan;
    for (const char* rule : rules)
        plan.append({Rule::parse(rule)});
    return plan;
}

} // namespace

class FormatRulesTest : public QObject
{
    Q_OBJECT

private slots:
    void aFormatKeepsTheDTypeAndALaterDTypeTakesItOff()
    {
        const ModuleTree tree = smallModel();
        const Resolution resolution =
            resolve(planOf({"*=fp16", "*=int4_g32_asym", "blocks.1=bf16", "*.out=int8"}), tree);
        const auto precisionOf = [&](const char* path) {
            return resolution.precisionOf(tree, tree.findModule(path).value()).name();
        };
        QCOMPARE(precisionOf("blocks.0.q_proj"), "int4_g32_asym");
        QCOMPARE(precisionOf("blocks.1.q_proj"), "bf16");
        QCOMPARE(precisionOf("blocks.1.out"), "int8_channel");
        QCOMPARE(precisionOf("head"), "fp16");
        QCOMPARE(resolution.formats.at(tree.findTensor("blocks.1.out.weight").value()).dtype, DType::Bf16);
        // Codes, scales, the words of zero points down each of two columns, and the shape.
        QCOMPARE(sumOfAll(tree, resolution).bytesIn(Precision::parse("int4_g32_asym")), 2 * (1280 + 160 + 40 + 16U));
    }

    void onlyJoinedSiblingsShareAGlobalScale()
    {
        const ModuleTree tree = smallModel();
        const Resolution resolution = resolve(planOf({"*=nvfp4", "blocks.1.k_proj=int8"}), tree);
        const auto siblingsOf = [&](const char* weight) {
            return resolution.formats.at(tree.findTensor(weight).value()).siblings.size();
        };
        QCOMPARE(siblingsOf("blocks.0.k_proj.weight"), 2U);
        QCOMPARE(siblingsOf("blocks.0.out.weight"), 1U);
        QCOMPARE(siblingsOf("blocks.1.q_proj.weight"), 1U);
    }

    void misfitsAreRefusedByName()
    {
        const ModuleTree tree = smallModel();
        const auto refusalOf = [&](const char* rule) { return test::refusal([&] { resolve(planOf({rule}), tree); }); };
        VERIFY_CONTAINS(refusalOf("*=int4"), "blocks.0.q_proj is 64 wide");
        VERIFY_CONTAINS(refusalOf("*=fp8_block"), "as in fp8_channel");
        VERIFY_CONTAINS(refusalOf("head=int8"), "The weight of head is tied");
        VERIFY_CONTAINS(refusalOf("*.norm=int8"), "reaches no linear layer");
        VERIFY_CONTAINS(refusalOf("block=int8"), "matches nothing");
        QCOMPARE(resolve(planOf({"*=int4", "*=int4_g64"}), tree).formats.size(), 6U);
    }

    void assigningGivesWhatAppendingDoes()
    {
        const ModuleTree tree = smallModel();
        const std::array matches{"*", "blocks.0", "blocks.1.out", "type:Linear", "*.q_proj.weight"};
        const std::array precisions{"fp16", "bf16", "int8", "nvfp4+a"};
        std::mt19937 random(1);
        for (int trial = 0; trial < 200; ++trial) {
            Plan appended{.rounding = Rounding::Gptq, .calibration = Calibration{{{"data", "a.txt"}}, "1234"}};
            Plan assigned = appended;
            for (int step = 0; step < 6; ++step) {
                const Rule rule{matches.at(random() % matches.size()), Precision::parse(precisions.at(random() % 4))};
                appended.append({rule});
                assigned.assign(rule);
            }
            QVERIFY(resolve(assigned, tree).formats == resolve(appended, tree).formats);
            QVERIFY(resolve(assigned, tree).tensors == resolve(appended, tree).tensors);
            QVERIFY(Plan::parse(dumpJson(assigned.toJson()), "The plan") == assigned);
        }
    }

    void theRoundingCountsOnlyWithFormats()
    {
        for (const char* rule : {"*=bf16", "*=int8"}) {
            Plan calibrated = planOf({rule});
            calibrated.rounding = Rounding::Gptq;
            QCOMPARE(calibrated.runsLike(planOf({rule})), !calibrated.hasFormats());
        }
    }
};

QTEST_APPLESS_MAIN(FormatRulesTest)
#include "FormatRulesTest.moc"
