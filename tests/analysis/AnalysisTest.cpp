// Findings, fixes and forecasts, on toy models.

#include "core/analysis/Forecast.h"
#include "core/analysis/WeightFindings.h"
#include "core/analysis/fixes/TryFixes.h"
#include "tests/analysis/ToyModel.h"

#include <QTest>

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

const Plan kAllFp16 = Plan::uniform(DType::Fp16);
const Plan kAllBf16 = Plan::uniform(DType::Bf16);

ToyOperation times(double factor, std::string name = "mul")
{
    return toyFunction(std::move(name), [factor](double x) { return x * factor; });
}

ToyOperation plus(double term, std::string name = "add")
{
    return toyFunction(std::move(name), [term](double x) { return x + term; });
}

const ToyOperation kTanh = toyFunction("tanh", [](double x) { return std::tanh(x); });
const ToyOperation kCos = toyFunction("cos", [](double x) { return std::cos(x); });
const ToyOperation kOverItself = toyFunction("div", [](double x) { return x / x; });
const ToyOperation kOddness{"index", [](double x, double /*weight*/) { return std::fmod(std::floor(x), 2); }, {}, true};

Plan with(Plan plan, const std::vector<Rule>& rules)
{
    plan.append(rules);
    return plan;
}

RunReport reportOn(std::vector<ToyBatch> batches)
{
    const ToyPass& first = batches[0].planned;
    Analysis analysis(*batches[0].model.graph.tree, first.resolution, first.weightOverflows);
    for (ToyBatch& batch : batches)
        batch.addTo(analysis);
    RunReport report;
    analysis.finish(report);
    return report;
}

RunReport run(const ToyModel& model, const Plan& plan, const ToyValues& input)
{
    return reportOn({{model, plan, input}});
}

/// Returns a line such as "error overflow in b; warning underflow in c".
QString found(const RunReport& report)
{
    QStringList parts;
    for (const Finding& finding : report.findings) {
        const std::string place = finding.module.empty() ? "" : " in " + finding.module;
        parts << QString::fromStdString(std::string(severityName(finding.severity)) + ' ' +
                                        std::string(infoOf(finding.kind).key) + place);
    }
    return parts.join("; ");
}

/// Returns a line such as "own:a=fp32 input:x=fp32".
QString described(const Edits& edits)
{
    QStringList parts;
    for (const Edit& edit : edits) {
        for (const Rule& rule : fixOf({edit}).rules)
            parts << QString::fromStdString(rule.match + '=' + std::string(rule.precision.name()));
    }
    return parts.join(' ');
}

QString messageOf(const Finding& finding)
{
    return QString::fromStdString(finding.message);
}

/// Returns the findings that remain once the edits of a report's first finding are made.
QString foundAfterFix(const ToyModel& model, const Plan& plan, const ToyValues& input)
{
    return found(run(model, with(plan, fixOf(run(model, plan, input).findings.at(0).edits).rules), input));
}

} // namespace

class AnalysisTest : public QObject
{
    Q_OBJECT

private slots:
    void aHealthyRunHasFiguresAndNoFindings()
    {
        const RunReport report = run(ToyModel({{"a", {timesWeight(2)}}, {"b", {kTanh}}}), kAllFp16, {1, -3, 0});
        QCOMPARE(found(report), "");
        const ModuleReport& module = report.modules[1];
        QCOMPARE(module.absMax, 6.0);
        QCOMPARE(module.absMin, 2.0);
        QCOMPARE(module.headroom, 65504.0 / 6);
        QCOMPARE(report.executionOrder(), (std::vector<std::size_t>{0, 1, 2}));
        QVERIFY(report.outputs[0].error > 0 && report.outputs[0].error < 1e-3);
    }

    void anOverflowIsCountedOverBatchesWhereItIsMade()
    {
        const ToyModel model({{"a", {times(2)}}, {"b", {timesWeight(1000)}}, {"c", {kOverItself}}});
        const RunReport report = reportOn({{model, kAllFp16, {1, 40, -50}}, {model, kAllFp16, {60, 0.5, 2}}});
        QCOMPARE(found(report), "error overflow in b");
        QCOMPARE(report.findings[0].count, 3U);
        QCOMPARE(messageOf(report.findings[0]), "linear reaches 1.2e5, and fp16 ends at 65504.");
        QCOMPARE(report.modules[2].overflow, 3U);
        QCOMPARE(report.modules[3].overflow, 0U);
    }

    void anOverflowsFixMovesEveryModuleThatCarriesTheLargeValues()
    {
        const ToyModel model({{"before", {times(2)}},
                              {"up", {times(1e5)}},
                              {"carry", {plus(1)}},
                              {"down", {times(1e-5, "shrink")}},
                              {"after", {kTanh}}});
        QCOMPARE(described(run(model, kAllFp16, {1}).findings.at(0).edits),
                 "own:=fp32 own:carry=fp32 own:down=fp32 own:up=fp32");
        QCOMPARE(foundAfterFix(model, kAllFp16, {1}), "");

        const RunReport castBack = run(model, with(kAllFp16, {{"up", DType::Fp32}}), {1});
        QCOMPARE(found(castBack), "error overflow in up");
        QCOMPARE(castBack.findings[0].op, "cast");
    }

    void aHarmlessOverflowIsOneNoteForAllModulesWithThatLine()
    {
        const std::vector saturating{times(1e5), kTanh};
        const ToyModel model({{"a", saturating}, {"b", saturating}});
        ToyBatch batch(model, kAllFp16, {1});
        batch.harmlessCalls = batch.pass().overflowingCalls();
        const RunReport report = reportOn({batch});
        QCOMPARE(found(report), "note overflow in a");
        QCOMPARE(report.findings[0].alsoIn, std::vector<std::string>{"b"});
        QVERIFY(report.findings[0].edits.empty());
    }

    void infinityThatTheReferenceMakesTooIsNoFinding()
    {
        const ToyModel model({{"a", {toyFunction("log", [](double x) { return std::log(x); }), kTanh}}});
        const RunReport report = run(model, kAllFp16, {0, 2});
        QCOMPARE(found(report), "");
        QCOMPARE(report.modules[1].infinities, 1U);
    }

    void valuesThatVanishAreTheCauseOfAWrongResult()
    {
        const ToyModel model({{"a", {times(1e-5)}}, {"b", {times(1e4, "grow")}}, {"c", {kTanh}}});
        const ToyValues input{0x1p-10, 0x1p-9, 0};
        const RunReport report = run(model, kAllFp16, input);
        QCOMPARE(found(report), "warning underflow in a; error result_wrong");
        QCOMPARE(report.findings[0].count, 2U);
        QCOMPARE(report.firstCause(), report.findings.data());
        QCOMPARE(described(report.findings[0].edits), "own:=fp32 own:a=fp32 own:b=fp32");
        QCOMPARE(foundAfterFix(model, kAllFp16, input), "");
    }

    void nanIsReportedWhereItIsMade()
    {
        const ToyModel model({{"a", {plus(1e-4), plus(-1, "sub"), kOverItself}}, {"b", {kTanh}}});
        const RunReport report = run(model, kAllFp16, {1});
        QCOMPARE(found(report), "error nan in a");
        QCOMPARE(report.findings[0].op, "div");
        QCOMPARE(described(report.findings[0].edits), "own:a=fp32");
        QCOMPARE(foundAfterFix(model, kAllFp16, {1}), "");
    }

    void outputsWithNanOfNoKnownCauseAreAnError()
    {
        const ToyModel model({{"a", {kTanh}}});
        ToyBatch batch(model, kAllFp16, {1});
        batch.inference.outputs[0].finite = false;
        QCOMPARE(found(reportOn({batch})), "error nan");
    }

    void aWeightThatOverflowsIsReportedOnceAndHidesWhatFollows()
    {
        const ToyModel model({{"a", {timesWeight(1e5, 3)}}, {"b", {kOverItself}}});
        const RunReport report = reportOn({{model, kAllFp16, {0.125}}, {model, kAllFp16, {0.25}}});
        QCOMPARE(found(report), "error weight_overflow in a");
        QCOMPARE(messageOf(report.findings[0]), "a.weight holds 3 values beyond 65504, where fp16 ends.");
        QCOMPARE(foundAfterFix(model, kAllFp16, {0.125}), "");
    }

    void aWeightThatVanishesIsDestroyedAndItsFixKeepsIt()
    {
        const ToyModel model({{"a", {timesWeight(1e-9F, 4)}}, {"b", {timesWeight(1, 4)}}});
        const ModuleTree& tree = *model.graph.tree;
        const RunReport report{.findings = weightFindings(tree, resolve(kAllFp16, tree), {})};
        QCOMPARE(found(report), "error weight_destroyed in a");
        QVERIFY(weightFindings(tree, resolve(with(kAllFp16, combinedFix(report.findings)), tree), {}).empty());
    }

    void aReferenceThatFailsIsBlamedOnItsStoredWeight()
    {
        const RunReport report = run(ToyModel({{"a", {kTanh}}, {"b", {timesWeight(NAN)}}, {"c", {kTanh}}}), {}, {1});
        QCOMPARE(found(report), "error reference_nonfinite in b");
        QVERIFY(messageOf(report.findings[0]).contains("It begins with b.weight"));
    }

    void aLossOfPrecisionIsNamedAtItsWorstOperationAndNotBlamedOnTheInput()
    {
        const ToyModel model({{"a", {kTanh}}, {"b", {plus(100), plus(-100, "sub")}}, {"c", {kTanh}}});
        const ToyValues input{0.3, 0.7, -0.9};
        const RunReport report = run(model, kAllBf16, input);
        QCOMPARE(found(report), "warning precision_loss in b; warning result_wrong");
        QCOMPARE(report.findings[0].op, "sub");
        QCOMPARE(described(report.findings[0].edits), "b=fp32");
        QCOMPARE(foundAfterFix(model, kAllBf16, input), "");
    }

    void codeThatLeavesFp64IsALossThatNoPlanFixes()
    {
        const ToyModel model({{"a", {kTanh}}});
        for (const DType dtype : {DType::Fp64, DType::Fp32}) {
            ToyBatch batch(model, Plan::uniform(dtype), {1});
            batch.planned.steps[batch.stepOf("tanh")].narrowsFp64 = true;
            QCOMPARE(found(reportOn({batch})), dtype == DType::Fp64 ? "warning precision_loss in a" : "");
        }
    }

    void aRoundedInputTakesTheBlameForTheLossThatItCauses()
    {
        const ToyModel model({{"a", {times(1)}}, {"b", {kCos}}, {"c", {kTanh}}});
        const ToyValues input{901, 902, 903};
        const RunReport report = run(model, kAllBf16, input);
        QCOMPARE(found(report), "warning input_rounded; error result_wrong");
        QCOMPARE(report.findings[0].inputs, std::vector<std::string>{"x"});
        QCOMPARE(report.findings[0].source, "model.py:cos");
        QCOMPARE(described(report.findings[0].edits), "own:=fp32 own:a=fp32 own:b=fp32 input:x=fp32");
        QCOMPARE(foundAfterFix(model, kAllBf16, input), "");
    }

    void aRoundedInputThatLeadsToNanIsAnError()
    {
        QCOMPARE(found(run(ToyModel({{"a", {plus(-3000), kOverItself}}}), kAllFp16, {3000.5})),
                 "error input_rounded; error nan in a");
    }

    void anInputBeyondEitherEndOfTheRangeIsNamed()
    {
        for (const auto& [value, kind] : {std::pair{1e6, FindingKind::Overflow}, {1e-9, FindingKind::Underflow}}) {
            const Finding finding = run(ToyModel({{"a", {kTanh}}}), kAllFp16, {value}).findings.at(0);
            QCOMPARE(finding.kind, kind);
            QVERIFY(messageOf(finding).startsWith("The cast of the input x "));
            QVERIFY(described(finding.edits).endsWith("input:x=fp32"));
        }
    }

    void aChangedChoiceIsJudgedByItsShareOfAllBatches()
    {
        const ToyModel model({{"stem", {timesWeight(1)}}, {"pick", {plus(256), kOddness}}});
        const ToyBatch close(model, kAllBf16, {1, 2});
        const RunReport alone = reportOn({close});
        QCOMPARE(found(alone), "error choice_changed in pick");
        QVERIFY(described(alone.findings[0].edits).contains("own:pick=fp32"));
        QCOMPARE(foundAfterFix(model, kAllBf16, {1, 2}), "");

        const RunReport report = reportOn({close, {model, kAllBf16, ToyValues(30, 2)}});
        QCOMPARE(found(report), "warning choice_changed in pick");
        QCOMPARE(report.findings[0].count, 1U);
        QCOMPARE(report.outputs[0].changed, 1.0 / 32);
    }

    void aModuleThatIsHandedOtherIndicesIsNotBlamed()
    {
        const ToyModel model({{"router", {plus(256), kOddness}}, {"experts", {plus(1, "lookup")}}});
        QCOMPARE(found(run(model, kAllBf16, {1, 2})), "warning choice_changed in router; warning result_wrong");
    }

    void aSlightChoiceIsReportedOnlyIfItExplainsALoss()
    {
        for (const double weight : {1e-4, 1.0}) {
            const ToyModel model(
                {{"a", {plus(256), kOddness, toyFunction("lookup", [=](double x) { return 1 + weight * x; })}}});
            ToyBatch batch(model, kAllBf16, {1, 2});
            batch.inference.choices[0].isSlight = true;
            QCOMPARE(found(reportOn({batch})), weight < 1 ? "" : "warning choice_changed in a; warning result_wrong");
        }
    }

    void aChangedBranchIsAWarningUnlessItFollowsFromAnError()
    {
        const ToyModel model({{"a", {times(100)}}, {"b", {kTanh}}});
        for (const double value : {1, 1000}) {
            ToyBatch batch(model, kAllFp16, {value});
            batch.planned.steps[batch.stepOf("tanh")].guardFailed = true;
            QCOMPARE(found(reportOn({batch})), value == 1 ? "warning path_changed in b" : "error overflow in a");
        }
    }

    void eachRepairIsAWarningWithItsOwnFix()
    {
        using enum DType;
        const ToyModel model({{"a", {timesWeight(2)}}});
        const auto check = [&](const std::vector<Rule>& rules, const Repair& repair, const char* edits) {
            ToyBatch batch(model, with(kAllFp16, rules), {1});
            batch.planned.steps[batch.stepOf("linear")].repairs = {repair};
            const RunReport report = reportOn({batch, batch});
            QCOMPARE(report.repairs.size(), 1U);
            QCOMPARE(report.repairs[0].kind, infoOf(repair.kind).key);
            QCOMPARE(report.findings.size(), repair.isFinding ? 1U : 0U);
            if (repair.isFinding) {
                QCOMPARE(report.findings[0].kind, repair.kind);
                QCOMPARE(report.findings[0].device, repair.device);
                QCOMPARE(described(report.findings[0].edits), edits);
            }
        };
        const Repair mixed{.kind = FindingKind::DTypeMismatch, .operands = {Fp16, Fp32}};
        check({{"a.weight", Fp32}}, mixed, "a.weight=fp16");
        check({{"input:x", Fp32}}, mixed, "input:x=fp16");
        check({}, mixed, "own:a=fp32");
        check({}, {.kind = FindingKind::NoKernel, .device = "cuda"}, "own:a=fp32");
        check({}, {.kind = FindingKind::ConstantOverflow}, "own:a=fp32");
        check({}, {.kind = FindingKind::NoKernel, .device = "cpu", .isFinding = false}, "");
    }

    void aFixTakesInTheErrorsThatTheFirstOneHid()
    {
        const ToyModel model(
            {{"a", {times(1e5), times(1e-5, "shrink")}}, {"b", {times(1e6, "grow"), times(1e-6, "div")}}});
        RunReport report = run(model, kAllFp16, {1});
        QCOMPARE(found(report), "error overflow in a");
        tryFixes(report, *model.graph.tree, kAllFp16, [&](const Plan& plan) { return run(model, plan, {1}); });
        QVERIFY(report.fix && report.fix->safe);
        QCOMPARE(described(report.findings[0].edits), "own:a=fp32 own:b=fp32");
        QCOMPARE(found(run(model, withFix(kAllFp16, report.findings[0].fix), {1})), "");
    }

    void aFixThatFailsGrowsToSubtreesAndIsThenWithdrawn()
    {
        const ToyModel model({{"a", {times(1e5), times(1e-5, "shrink")}}});
        const RunReport stubborn = run(model, kAllFp16, {1});
        RunReport report = stubborn;
        std::vector<Plan> tried;
        tryFixes(report, *model.graph.tree, kAllFp16, [&](const Plan& plan) {
            tried.push_back(plan);
            return stubborn;
        });
        QCOMPARE(tried.size(), 3U);
        QCOMPARE(std::ranges::count(tried[1].rules, Rule{"a", DType::Fp32}), 1);
        QCOMPARE(resolve(tried[2], *model.graph.tree).dtypeOf(ModuleTree::kRoot), DType::Fp32);
        QVERIFY(!report.fix && report.findings[0].fix.empty());
    }

    void aForecastNamesOnlyTheFirstPlaceOfEachFailure()
    {
        const ToyModel model({{"large", {timesWeight(1e5)}},
                              {"carry", {plus(1)}},
                              {"back", {times(1e-5)}},
                              {"small", {times(1e-12, "shrink")}},
                              {"after", {kTanh}}});
        ToyBatch batch(model, {}, {300, -300, 0.5});
        QVERIFY(Forecast::isPossible({}, batch.planned.resolution));
        QVERIFY(!Forecast::isPossible(kAllBf16, resolve(kAllBf16, *model.graph.tree)));
        Forecast forecast(model.graph);
        forecast.add(batch.pass(), 0);
        RunReport predicted;
        for (const Prediction& prediction : forecast.finish(Forecast::ofWeights(*model.graph.tree, {}))) {
            QCOMPARE(prediction.dtype, DType::Fp16);
            predicted.findings.push_back(prediction.finding);
        }
        QCOMPARE(found(predicted), "note weight_overflow in large; note overflow in large; note underflow in small");
        QCOMPARE(predicted.findings[1].count, 2U);
    }

    void theForecastTheRunAndTheFixAgreeOnRandomChains()
    {
        std::mt19937 random(11);
        int overflows = 0;
        for (int round = 0; round < 100; ++round) {
            std::vector<ToyLayer> layers;
            for (const char* name : {"a", "b", "c", "d", "e"})
                layers.push_back({name, {times(std::ldexp(1, static_cast<int>(random() % 12) - 2), name)}});
            const ToyModel model(layers);
            ToyBatch wide(model, {}, {1});
            Forecast forecast(model.graph);
            forecast.add(wide.pass(), 0);
            const std::vector<Prediction> predictions = forecast.finish({});

            RunReport report = run(model, kAllFp16, {1});
            QCOMPARE(report.findings.size(), std::min<std::size_t>(predictions.size(), 1));
            if (predictions.empty())
                continue;
            ++overflows;
            QCOMPARE(report.findings[0].module, predictions[0].finding.module);
            tryFixes(report, *model.graph.tree, kAllFp16, [&](const Plan& plan) { return run(model, plan, {1}); });
            QCOMPARE(found(run(model, withFix(kAllFp16, report.findings[0].fix), {1})), "");
        }
        QVERIFY(overflows > 20 && overflows < 80);
    }
};

QTEST_APPLESS_MAIN(AnalysisTest)
#include "AnalysisTest.moc"
