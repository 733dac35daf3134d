#include "core/base/JsonFields.h"
#include "core/export/EmbeddedPlan.h"
#include "core/plan/Totals.h"
#include "core/plan/edits/CarryOver.h"
#include "core/plan/edits/Pins.h"
#include "core/plan/edits/RuleWriter.h"
#include "core/plan/tree/NameGroups.h"
#include "tests/support/Fixtures.h"

#include <fnmatch.h>

#include <random>
#include <set>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// embed and head share their weight; block.fc is also registered as alias. Every tensor has ten values.
ModuleTree sampleTree(bool withTypes = true)
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    if (withTypes)
        checkpoint->modules = {
            {"", "Net"},           {"embed", "Embedding"},      {"block", "Block"}, {"block.fc", "Linear"},
            {"block.act", "ReLU"}, {"block.norm", "LayerNorm"}, {"head", "Linear"}, {"alias", "Linear", "block.fc"}};
    const auto add = [&](const char* name, DType dtype, std::optional<std::size_t> tiedTo = {}) {
        checkpoint->tensors.push_back({name, {dtype, {10}, {1}, {}, {}}, TensorRole::Parameter, true, false, tiedTo});
    };
    add("embed.weight", DType::Fp32);
    add("block.fc.weight", DType::Fp32);
    add("block.norm.weight", DType::Fp32);
    add("block.norm.steps", DType::Int64);
    add("head.weight", DType::Fp32, 0);
    add("head.bias", DType::Fp32);
    add("alias.weight", DType::Fp32, 1);
    checkpoint->hasGraph = withTypes;
    checkpoint->inputs = {"x"};
    return ModuleTree(checkpoint);
}

/// Twelve blocks, each with two Linear layers and a Norm.
ModuleTree towerTree()
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->modules = {{"", "Net"}, {"blocks", "ModuleList"}};
    for (int index = 0; index < 12; ++index) {
        const std::string block = "blocks." + std::to_string(index);
        checkpoint->modules.push_back({block, "Block"});
        for (const auto& [name, type] : {std::pair{".up", "Linear"}, {".down[*]", "Linear"}, {".norm", "Norm"}}) {
            checkpoint->modules.push_back({block + name, type});
            checkpoint->tensors.push_back(
                {block + name + ".weight", {DType::Fp32, {10}, {1}, {}, {}}, TensorRole::Parameter});
        }
    }
    checkpoint->hasGraph = true;
    return ModuleTree(checkpoint);
}

Plan planOf(const QString& rules)
{
    Plan plan;
    for (const QString& rule : rules.split(' ', Qt::SkipEmptyParts))
        plan.rules.push_back(Rule::parse(rule.toStdString()));
    return plan;
}

/// A letter for each: h for fp16, b for bf16, s for fp32, d for fp64, and - for the rest.
QString letters(const auto& precisions)
{
    QString text;
    for (const Precision precision : precisions)
        text += "hbsd-"[planDTypeIndex(precision.dtype().value())];
    return text;
}

} // namespace

class PlanTest : public QObject
{
    Q_OBJECT

private slots:
    void rulesResolve_data()
    {
        QTest::addColumn<QString>("modules");
        QTest::addColumn<QString>("tensors");
        QTest::newRow("") << "ssssssss"
                          << "sss-sss";
        QTest::newRow("*=fp16") << "hhhhhhhh"
                                << "hhh-hhh";
        QTest::newRow("*=fp16 type:LayerNorm=fp32") << "hhhhhshh"
                                                    << "hhs-hhh";
        QTest::newRow("type:LayerNorm=fp64 *=bf16") << "bbbbbbbb"
                                                    << "bbb-bbb";
        QTest::newRow("block=bf16") << "ssbbbbsb"
                                    << "sbb-ssb";
        QTest::newRow("own:block=fp64") << "ssdsssss"
                                        << "sss-sss";
        QTest::newRow("own:=fp16") << "hsssssss"
                                   << "sss-sss";
        QTest::newRow("head.bias=fp16") << "ssssssss"
                                        << "sss-shs";
        QTest::newRow("embed.weight=fp16") << "shsssshs"
                                           << "hss-hhs";
        QTest::newRow("alias=fp64") << "sssdsssd"
                                    << "sds-ssd";
        QTest::newRow("*n[o]r?*=bf16") << "sssssbss"
                                       << "ssb-sss";
        QTest::newRow("input:x=fp16") << "ssssssss"
                                      << "sss-sss";
    }

    void rulesResolve()
    {
        const Resolution resolution = resolve(planOf(QTest::currentDataTag()), sampleTree());
        QTEST(letters(resolution.modules), "modules");
        QTEST(letters(resolution.tensors), "tensors");
    }

    void aRuleThatMatchesNothingSaysWhy()
    {
        const auto problem = [](const char* rules, bool withTypes = true) {
            return refusal([&] { resolve(planOf(rules), sampleTree(withTypes)); });
        };
        VERIFY_CONTAINS(problem("blok=fp16"), "are: block,");
        VERIFY_CONTAINS(problem("norm=fp16"), "are: block.norm");
        VERIFY_CONTAINS(problem("type:layernorm=fp16"), "are: LayerNorm");
        VERIFY_CONTAINS(problem("input:y=fp16"), "are: x");
        VERIFY_CONTAINS(problem("block.norm.steps=fp16"), "is int64");
        VERIFY_CONTAINS(problem("type:Linear=fp16", false), "no class names");
        VERIFY_CONTAINS(problem("block"), "MATCH=DTYPE");
    }

    void totalsCountTiesOnce()
    {
        const ModuleTree tree = sampleTree();
        const std::vector<Totals> totals = sumPerModule(tree, resolve(planOf("head=fp16"), tree));
        QCOMPARE(totals[0].bytes[DType::Fp16], 40U);
        QCOMPARE(totals[0].allBytes(), 200U);
        QCOMPARE(totals[*tree.findModule("head")].allBytes(), 40U);
    }

    void droppingOverriddenRulesAndSavingChangeNothing()
    {
        const ModuleTree tree = sampleTree();
        const QStringList matches{"*",           "block",     "own:block", "head", "head.bias", "embed.weight",
                                  "type:Linear", "block.act", "alias"};
        const Scratch scratch;
        std::mt19937 random(8);
        for (int trial = 0; trial < 100; ++trial) {
            Plan appended;
            Plan assigned;
            for (int edit = 0; edit < 8; ++edit) {
                appended.rules.push_back(
                    {matches[static_cast<int>(random() % 9)].toStdString(), kPlanDTypes.at(random() % 4)});
                assigned.assign(appended.rules.back());
            }
            savedForm(assigned, tree).save(scratch.path("plan.json"));
            const Plan loaded = Plan::load(scratch.path("plan.json"));
            QCOMPARE(resolve(loaded, tree).modules, resolve(appended, tree).modules);
            QCOMPARE(resolve(loaded, sampleTree(false)).tensors, resolve(appended, tree).tensors);
        }
    }

    void anyNameCanBeMatchedLiterally()
    {
        const Scratch scratch;
        const ModuleTree tree(openCheckpoint(
            scratch.writeWeights("a", {{"own:w", {1}}, {"w*", {1}}, {"w[0]", {1}}, {"w0", {1}}, {"w\\?", {1}}})));
        for (std::size_t index = 0; index < tree.tensors().size(); ++index) {
            const Plan plan{{{literalMatch(tree.tensors()[index].name), DType::Fp16}}};
            QCOMPARE(letters(resolve(plan, tree).tensors), QString("sssss").replace(static_cast<int>(index), 1, 'h'));
        }
    }

    void planFilesAreReadAsEditorsSaveThem()
    {
        const Scratch scratch;
        const QString text = "{\"halfwise_plan\": 1, // ours\r\n\"rules\": [{\"match\": \"é\", \"dtype\": \"Half\"}]}";
        const std::string utf16(reinterpret_cast<const char*>(text.utf16()), static_cast<std::size_t>(text.size()) * 2);
        for (const std::string& content : {"\xEF\xBB\xBF" + text.toStdString(), "\xFF\xFE" + utf16})
            QCOMPARE(Plan::load(scratch.write("plan", content)), planOf("é=fp16"));
        VERIFY_CONTAINS(refusal([&] { Plan::parse("\xFF\xFE\x01\xDC" + utf16, "it"); }), "UTF-16 is damaged");
    }

    void rulesAndRepairsConvertToJsonAndBack()
    {
        const std::vector<Rule> rules = planOf("*=fp16 type:LayerNorm=fp32").rules;
        const std::string text = R"([{"match":"*","dtype":"fp16"},{"match":"type:LayerNorm","dtype":"fp32"}])";
        QCOMPARE(dumpJson(rules), text);
        QCOMPARE(parseJson(text, "it").get<std::vector<Rule>>(), rules);
        QVERIFY_THROWS_EXCEPTION(Error, parseJson(R"({"match":"*","dtype":"int64"})", "it").get<Rule>());
        const PlanRepair repair{"no_kernel", "block", "aten.stft.default", "net.py:3"};
        QCOMPARE(parseJson(dumpJson(repair), "it").get<PlanRepair>(), repair);
    }

    void badPlanFilesAreRefused()
    {
        const Scratch scratch;
        const auto problem = [&](const char* content) {
            return refusal([&] { Plan::load(scratch.write("plan", content)); });
        };
        VERIFY_CONTAINS(problem(""), "empty");
        VERIFY_CONTAINS(problem("{\n\"rules\": [,]}"), "line 2");
        VERIFY_CONTAINS(problem(R"({"rules": []})"), "not a plan");
        VERIFY_CONTAINS(problem(R"({"halfwise_plan": 2, "rules": []})"), "Update Halfwise");
        VERIFY_CONTAINS(problem(R"({"halfwise_plan": 1, "rules": [{"match": "*"}]})"), "rule 1");
        VERIFY_CONTAINS(problem(R"({"halfwise_plan": 1, "rules": [{"match": "*", "dtype": 16}]})"), "bf16");
    }

    void groupedNamesMatchTheirOwnAndNoOthers()
    {
        QCOMPARE(groupNames({"l1.0.bn1", "l1.1.bn1", "l2.0.bn1", "l2.1.bn1", "l3.0.bn1", "l3.1.bn1", "l10", "a*"}),
                 std::vector<std::string>({"a[*]", "l[1-3].[01].bn1", "l10"}));
        std::mt19937 random(1);
        const auto anyName = [&] {
            std::string name(1 + random() % 3, ' ');
            std::generate(name.begin(), name.end(), [&] { return "01239.*["[random() % 8]; });
            return name;
        };
        for (int round = 0; round < 100; ++round) {
            std::vector<std::string> names(random() % 200);
            std::generate(names.begin(), names.end(), anyName);
            const std::vector<std::string> globs = groupNames(names);
            for (int probe = 0; probe < 100; ++probe) {
                const std::string name = anyName();
                const auto matches = [&](const std::string& glob) {
                    return ::fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
                };
                QCOMPARE(std::any_of(globs.begin(), globs.end(), matches),
                         std::count(names.begin(), names.end(), name) > 0);
            }
        }
    }

    void writtenRulesResolveToWhatWasWanted()
    {
        std::mt19937 random(8);
        for (const ModuleTree& tree : {sampleTree(), towerTree()}) {
            const RuleWriter writer(tree);
            for (int round = 0; round < 200; ++round) {
                Plan plan = Plan::uniform(kPlanDTypes.at(random() % 4));
                for (auto count = random() % 30; count > 0; --count) {
                    const Module& module = tree.modules()[1 + random() % (tree.modules().size() - 1)];
                    const std::array matches{literalMatch(module.path), "own:" + literalMatch(module.path),
                                             "type:" + module.type, literalMatch(tree.tensors()[random() % 3].name)};
                    plan.rules.push_back({matches.at(random() % 4), kPlanDTypes.at(random() % 4)});
                }
                const Resolution wanted = resolve(plan, tree);
                RuleWriter::Wanted request;
                for (const Precision module : wanted.modules)
                    request.modules.emplace_back(module.dtype().value());
                for (std::size_t tensor = 0; tensor < wanted.tensors.size(); ++tensor)
                    request.tensors.push_back(
                        tree.tensors()[tensor].isConvertible() ? std::optional(wanted.tensors[tensor]) : std::nullopt);
                const Resolution got = resolve({writer.write(request, DType::Fp16)}, tree);
                QCOMPARE(letters(got.modules) + letters(got.tensors),
                         letters(wanted.modules) + letters(wanted.tensors));
            }
        }
    }

    void writtenRulesAreFew()
    {
        const ModuleTree tree = towerTree();
        const Plan plan = planOf("*=fp32 type:Linear=fp16 blocks.[3-5].up=fp32");
        const std::vector<DType> wanted = resolve(plan, tree).modules;
        RuleWriter::Wanted request;
        for (const Precision module : wanted)
            request.modules.emplace_back(module.dtype().value());
        QCOMPARE(RuleWriter(tree).write(request, DType::Fp16), plan.rules);
    }

    void pinsFollowTiesAndCanBeFreedInPart()
    {
        const ModuleTree tree = sampleTree();
        QCOMPARE(Pinned::by({"head", "nothing"}, tree).matches(tree), (std::vector<std::string>{"embed", "head"}));
        Pinned pinned = Pinned::by({"block"}, tree);
        pinned.release({"alias"}, tree);
        QCOMPARE(pinned.matches(tree), (std::vector<std::string>{"own:block", "block.act", "block.norm"}));

        Plan plan;
        plan.pins = pinned.matches(tree);
        QCOMPARE(Plan::parse(dumpJson(plan.toJson()), "It"), plan);
        VERIFY_CONTAINS(refusal([] { Plan::parse(R"({"halfwise_plan": 1, "rules": [], "pins": "head"})", "It"); }),
                        "list of matches");
    }

    void repairsBelongToThePlanAsItWasSaved()
    {
        Plan plan = planOf("*=fp16");
        plan.autocast = DType::Bf16;
        plan = savedForm(CheckedPlan(plan, {{"no_kernel", "block", "aten.stft.default", "net.py:3"}}), sampleTree());
        const Json saved = plan.toJson();
        QVERIFY(Plan::fromJson(saved, "It") == plan && plan.savedRepairs());
        for (const Json& edit : {Json{{"autocast", "half"}}, Json{{"rules", Json::array()}}}) {
            Json edited = saved;
            edited.update(edit);
            QVERIFY(!Plan::fromJson(edited, "It").savedRepairs());
        }
        plan.assign({"block", DType::Fp32});
        QVERIFY(!plan.savedRepairs());
    }

    void aBareCheckpointsPlanIsCarriedOverThroughAPrefix()
    {
        std::vector<std::string> lost;
        QVERIFY(carriedOver(planOf("*=fp16 own:norm=fp32 gone=bf16"), sampleTree(), lost) ==
                planOf("*=fp16 own:block.norm=fp32"));
        QCOMPARE(lost, std::vector<std::string>{"gone"});
    }

    void aSetIsTheWholeModelEvenIfAChildHasItsName()
    {
        std::vector<std::string> lost;
        QVERIFY(carriedOver(planOf("block=bf16 own:block=fp32 block.head=fp16"), sampleTree(), lost, "block") ==
                planOf("*=bf16 own:=fp32 head=fp16"));
    }

    void savedDTypesOutliveFurtherRulesAndFollowTies()
    {
        Plan plan = savedForm(planOf("*=fp16 type:LayerNorm=fp32"), sampleTree());
        plan.assign({"block.fc", DType::Bf16});
        const Plan reopened = Plan::parse(dumpJson(plan.toJson()), "It");
        QVERIFY(reopened == plan);
        const ModuleTree bare = sampleTree(false);
        const Resolution resolution = resolve(reopened, bare);
        QCOMPARE(letters(resolution.tensors), "hbs-hhb");
        QCOMPARE(resolution.dtypeOf(*bare.findModule("head")), DType::Fp16);
    }

    void whatASavedPlanDidNotReachKeepsItsOwnDType()
    {
        const auto narrow = std::make_shared<Checkpoint>(sampleTree().checkpoint());
        narrow->tensors[2].data.dtype = DType::Bf16;
        for (const char* rules : {"head=fp64", "type:Embedding=fp64"}) {
            const Plan saved = Plan::parse(dumpJson(savedForm(planOf(rules), ModuleTree(narrow)).toJson()), "It");
            QCOMPARE(letters(resolve(saved, sampleTree(false)).tensors), "dss-dds");
        }
        VERIFY_CONTAINS(refusal([] { resolve(savedForm(planOf("type:Norm=fp16"), towerTree()), sampleTree(false)); }),
                        "saved for another model");
    }

    void modulesLeaveAutocastByAnyNameButNotThroughTiedTensors()
    {
        const auto outside = [](std::vector<std::string> matches, std::optional<DType> autocast = DType::Fp16) {
            QString marks;
            for (const bool isOut :
                 resolve({.autocast = autocast, .noAutocast = std::move(matches)}, sampleTree()).withoutAutocast)
                marks += isOut ? 'x' : '.';
            return marks;
        };
        QCOMPARE(outside({"block"}), "..xxxx.x");
        QCOMPARE(outside({"own:block", "embed"}), ".xx.....");
        QCOMPARE(outside({"alias", "type:ReLU"}), "...xx..x");
        QCOMPARE(outside({"block"}, std::nullopt), "........");
        VERIFY_CONTAINS(refusal([&] { outside({"blok"}); }), "nearest names are: block");
        VERIFY_CONTAINS(refusal([&] { outside({"input:x"}); }), "only a module");
    }

    void leavingAutocastIsSavedAndMakesRunsAndRepairsStale()
    {
        const Plan plan{.autocast = DType::Fp16, .noAutocast = {"block.act"}};
        QCOMPARE(plan.label(), "fp16 autocast except in block.act");
        QVERIFY(!plan.runsLike({.autocast = DType::Fp16}) && plan.forwardPart() == plan);
        QVERIFY(Plan{.noAutocast = {"block"}}.runsLike({}));

        const Plan saved = savedForm(CheckedPlan(plan, {}), sampleTree());
        Plan reopened = Plan::parse(dumpJson(saved.toJson()), "It");
        QVERIFY(reopened == saved && reopened.savedRepairs());
        QCOMPARE(resolve(reopened, sampleTree(false)).autocastOf(0), DType::Fp16); // it has no block.act
        reopened.leaveAutocast({"head"});
        QVERIFY(!reopened.savedRepairs());
        OrderedJson edited = saved.toJson();
        edited["no_autocast"].push_back("head");
        QVERIFY(!Plan::parse(dumpJson(edited), "It").savedRepairs());

        std::vector<std::string> lost;
        const Plan carried = carriedOver({.noAutocast = {"fc", "head.bias"}}, sampleTree(), lost);
        QVERIFY(carried.noAutocast == std::vector<std::string>{"block.fc"} && lost.size() == 1);
    }

    void aGlobThatPythonReadsOtherwiseIsRefused()
    {
        for (const char* rules : {"blocks.[^0]=fp16", "blocks.[[:digit:]]=fp16"})
            VERIFY_CONTAINS(refusal([&] { resolve(planOf(rules), towerTree()); }), "Write [!0] or [0-9]");
    }
};

QTEST_APPLESS_MAIN(PlanTest)
#include "PlanTest.moc"
