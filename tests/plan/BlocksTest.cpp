#include "core/plan/tree/Blocks.h"
#include "core/base/Glob.h"
#include "core/plan/Resolution.h"
#include "core/plan/edits/Presets.h"
#include "tests/support/Fixtures.h"

#include <fnmatch.h>

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// A ResNet in small: two stages of eleven blocks. With classes it stands for a capture.
ModuleTree stagedTree(bool withClasses)
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    const auto add = [&](const std::string& path, const std::string& type,
                         const std::vector<std::int64_t>& shape = {}) {
        if (withClasses)
            checkpoint->modules.push_back({path, type});
        if (!shape.empty())
            checkpoint->tensors.push_back({path + ".weight", {DType::Fp32, shape}});
    };
    add("", "NormFreeNet");
    for (const std::string stage : {"layer1", "layer2"}) {
        add(stage, "Sequential");
        for (int index = 0; index < 11; ++index) {
            const std::string block = stage + '.' + std::to_string(index);
            add(block, "Block");
            add(block + ".bn1", "BatchNorm2d", {4});
            add(block + ".bn2", "BatchNorm2d", {4});
            add(block + ".skip", "ConvNormAct");
            add(block + ".skip.0", "Conv2d", {4, 4, 1, 1});
            add(block + ".skip.1", "GroupNorm", {4});
        }
    }
    checkpoint->hasGraph = withClasses;
    return ModuleTree(checkpoint);
}

} // namespace

class BlocksTest : public QObject
{
    Q_OBJECT

private slots:
    void aGlobAgreesWithFnmatch()
    {
        std::mt19937 random(1);
        const auto draw = [&](std::string_view letters) {
            std::string text(random() % 7, ' ');
            std::generate(text.begin(), text.end(), [&] { return letters[random() % letters.size()]; });
            return text;
        };
        for (int trial = 0; trial < 20000; ++trial) {
            const std::string pattern = draw("ab.**\\?");
            const std::string name = draw("aab.\\");
            QVERIFY2(Glob(pattern).accepts(name) == (::fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0),
                     (pattern + " on " + name).c_str());
        }
    }

    void aModuleHasOneTwinInEachBlock()
    {
        for (const bool withClasses : {true, false}) {
            const ModuleTree tree = stagedTree(withClasses);
            const auto matchesFor = [&](const char* path) {
                return fewMatches(tree, inEveryBlock(tree, *tree.findModule(path)), {});
            };
            QCOMPARE(matchesFor("layer2.3.bn1"), std::vector<std::string>{"layer*.*.bn1"});
            QCOMPARE(matchesFor("layer1.10.skip.0"), std::vector<std::string>{"layer*.*.skip.0"});
            QCOMPARE(inEveryBlock(tree, *tree.findModule("layer1.0")).size(), 22);
        }
    }

    void fewMatchesReachWhatTheNamesDo()
    {
        const ModuleTree tree = stagedTree(true);
        std::mt19937 random(2);
        for (int trial = 0; trial < 200; ++trial) {
            std::vector<std::size_t> modules = inEveryBlock(tree, random() % tree.modules().size());
            std::vector<std::size_t> tensors(random() % 6);
            std::erase_if(modules, [&](std::size_t /*module*/) { return trial % 2 == 1 && random() % 5 == 0; });
            std::generate(tensors.begin(), tensors.end(), [&] { return random() % tree.tensors().size(); });
            Plan named, few;
            for (const std::size_t module : modules)
                named.assign({tree.modules()[module].path, DType::Fp16});
            for (const std::size_t tensor : tensors)
                named.assign({tree.tensors()[tensor].name, DType::Fp16});
            few.assign(fewMatches(tree, modules, tensors), DType::Fp16);
            QVERIFY(resolve(few, tree).modules == resolve(named, tree).modules);
            QVERIFY(resolve(few, tree).tensors == resolve(named, tree).tensors);
        }
    }

    void numberedNamesAreDescribedTruly()
    {
        const ModuleTree tree = stagedTree(true);
        const auto describe = [&](const std::vector<std::string>& names, bool areTensors = false) {
            std::vector<const std::string*> pointers;
            for (const std::string& name : names)
                pointers.push_back(&name);
            return groupByNumberedName(pointers).size() == 1 ? describeNumberedNames(tree, pointers, areTensors)
                                                             : "several";
        };
        QCOMPARE(describe({"layer1.3.bn1"}), "layer1.3.bn1");
        QCOMPARE(describe({"layer1.3.bn1", "layer2.3.bn1"}), "layer*.3.bn1");
        QCOMPARE(describe({"layer1.3.bn1.weight", "layer1.3.bn2.weight"}, true), "layer1.3.bn*.weight");
        QCOMPARE(describe({"layer1.3.bn1", "layer1.4.bn1", "layer1.5.bn1"}), "layer1.[3-5].bn1");
        QCOMPARE(describe({"layer1.3.bn1", "layer1.10.bn1"}), "layer1.*.bn1 (2 of 11)");
        QCOMPARE(describe({"layer1.3.bn1", "layer1.3.skip"}), "several");
        QCOMPARE(modulesAboveBlocks(tree), std::vector{ModuleTree::kRoot});
    }

    void aDescriptionsStarCrossesDotsAsARulesDoes()
    {
        const auto checkpoint = std::make_shared<Checkpoint>();
        for (const char* name : {"h.0.norm.w", "h.0.attn.norm.w", "h.1.norm.w", "h.1.attn.norm.w"})
            checkpoint->tensors.push_back({name, {DType::Fp32, {4}}});
        const ModuleTree tree(checkpoint);
        const std::string first = "h.0.norm", second = "h.1.norm";
        QCOMPARE(describeNumberedNames(tree, {&first, &second}, false), "h.[01].norm");
    }

    void normsAreFoundByClassOrByShape()
    {
        for (const bool withClasses : {true, false}) {
            const ModuleTree tree = stagedTree(withClasses);
            Plan plan;
            for (const char* name : {"BF16", "norms-fp32", "norms-fp32"})
                applyPreset(parsePreset(name), tree, plan);
            QCOMPARE(plan.rules.size(), 3);
            const Resolution resolution = resolve(plan, tree);
            for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor)
                QCOMPARE(resolution.tensors[tensor],
                         tree.tensors()[tensor].data.shape.size() == 1 ? DType::Fp32 : DType::Bf16);
        }
        Plan plan;
        VERIFY_CONTAINS(
            refusal([&] { applyPreset(Preset::normsInFp32(), ModuleTree(std::make_shared<Checkpoint>()), plan); }),
            "No norm was found");
        VERIFY_CONTAINS(refusal([] { parsePreset("fp64"); }), "fp16, bf16 and norms-fp32");
    }
};

QTEST_GUILESS_MAIN(BlocksTest)
#include "BlocksTest.moc"
