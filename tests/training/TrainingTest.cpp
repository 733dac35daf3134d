// The arithmetic of training that needs no engine.

#include "core/numeric/Convert.h"
#include "core/report/TrainingReport.h"
#include "core/training/Scaling.h"
#include "core/training/TrainingFix.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Doubles that a dtype holds exactly, and their bytes in it.
struct Rounded {
    Rounded(std::vector<double> wide, DType dtype) : values(std::move(wide)), bytes(values.size())
    {
        convertValues(DType::Fp64, values.data(), dtype, bytes.data(), values.size());
        convertValues(dtype, bytes.data(), DType::Fp64, values.data(), values.size());
    }

    std::vector<double> values;
    std::vector<std::uint64_t> bytes;
};

Statistics statisticsOf(const std::vector<double>& values)
{
    Statistics statistics;
    for (const double value : values)
        statistics.add(value);
    return statistics;
}

} // namespace

class TrainingTest : public QObject
{
    Q_OBJECT

private slots:
    void updatesAreCountedAsOneByOne()
    {
        std::mt19937 chance(7);
        const auto draw = [&](std::size_t count) {
            constexpr std::array kOdd{0.0, HUGE_VAL, -HUGE_VAL, static_cast<double>(NAN), 65520.0};
            std::vector<double> values(count);
            for (double& value : values)
                value = chance() % 9 == 0 ? kOdd.at(chance() % kOdd.size())
                                          : std::ldexp(1 + chance() % 3, -static_cast<int>(chance() % 3));
            return values;
        };
        for (int round = 0; round < 40; ++round) {
            const DType dtype = kPlanDTypes.at(round % 4);
            const bool divides = round % 8 < 4;
            const DType directionType = isHalf(dtype) && !divides ? DType::Fp32 : dtype;
            const std::size_t count = chance() % 5000;
            const Rounded before(draw(count), dtype), after(draw(count), dtype), divisor(draw(count), dtype);
            const Rounded direction(draw(count), directionType);

            UpdateCounts wanted;
            for (std::size_t i = 0; i < count; ++i) {
                const double change = direction.values[i] / (divides ? divisor.values[i] : 1);
                const bool fits = std::abs(after.values[i]) < 65520;
                const bool isMeant = std::isfinite(change) && change != 0;
                const bool isLost = isMeant && after.values[i] == before.values[i];
                wanted.merge({isMeant, isLost, !fits && std::abs(before.values[i]) < 65520,
                              fits && divides && divisor.values[i] == HUGE_VAL, isMeant ? change * change : 0,
                              isLost ? change * change : 0});
            }
            const UpdateCounts got =
                countUpdates({dtype, before.bytes.data(), after.bytes.data(), divides ? divisor.bytes.data() : nullptr,
                              directionType, direction.bytes.data(), 65520},
                             count);
            QCOMPARE((std::vector{got.meant, got.lost, got.nonFinite, got.stalled}),
                     (std::vector{wanted.meant, wanted.lost, wanted.nonFinite, wanted.stalled}));
            QVERIFY(std::abs(got.squares - wanted.squares) <= 1e-4 * wanted.squares);
            QVERIFY(std::abs(got.lostSquares - wanted.lostSquares) <= 1e-4 * wanted.lostSquares);
        }
    }

    void aHistogramKnowsWhatItsSmallestValuesHold()
    {
        const ExponentHistogram histogram =
            ExponentHistogram::of(statisticsOf({0, 0.25, -0.25, 0.25, 0.25, 1}).exponents);
        QCOMPARE(histogram, (ExponentHistogram{{4, 0, 1}, -2}));
        QCOMPARE(histogram.below(0.5), 4U);
        QCOMPARE(histogram.below(0.49), 0U);
        QCOMPARE(histogram.squaresOfSmallest(2), 0.1);
        QCOMPARE(histogram.squaresOfSmallest(9), 1.0);
    }

    void aDynamicScaleHalvesAtOnceAndDoublesAfterTwoThousandGoodSteps()
    {
        LossScaler scaler(LossScale::parse(" Dynamic"));
        QVERIFY(scaler.admits(true));
        QVERIFY(!scaler.admits(false));
        for (int step = 0; step < 2000; ++step) {
            QCOMPARE(scaler.scale(), 32768.0);
            QVERIFY(scaler.admits(true));
        }
        QCOMPARE(scaler.scale(), 65536.0);

        LossScaler fixed(LossScale::parse("1e3"));
        QVERIFY(!fixed.admits(false));
        QCOMPARE(fixed.scale(), 1000.0);
        QVERIFY(LossScaler({}).admits(false));
    }

    void theRecommendedScaleIsTheLargestPowerOfTwoWithRoomToSpare()
    {
        std::mt19937 chance(3);
        for (int round = 0; round < 200; ++round) {
            const double peak = std::exp2(std::uniform_real_distribution(-8.0, 30.0)(chance));
            const double used = std::exp2(chance() % 16);
            ScaleAdvisor advisor;
            advisor.noteFp16();
            advisor.add(statisticsOf({-peak * used, peak * used / 1e9}), used, true);
            const double scale = advisor.advice().scale.value();
            QCOMPARE(scale, std::exp2(std::ilogb(scale)));
            QVERIFY(peak * scale <= 65504 / 2.0 && peak * scale > 65504 / 4.0);
        }
        VERIFY_CONTAINS(QString::fromStdString(ScaleAdvisor().advice().reason), "no loss scale is needed");
    }

    void aForwardOverflowUnderAutocastIsFixedByLeavingIt()
    {
        const auto checkpoint = std::make_shared<Checkpoint>();
        checkpoint->modules = {{"", "Net"}, {"a", "Linear"}, {"b", "Linear"}};
        const ModuleTree tree(checkpoint);
        const Plan plan{.autocast = DType::Fp16};
        Finding finding{.kind = FindingKind::Overflow, .module = "a", .moment = Moment{3, Phase::Forward}};
        QCOMPARE(trainingFixFor(finding, plan, tree), TrainingFix::NoAutocast);
        const Plan fixed = withTrainingFix(plan, TrainingFix::NoAutocast, finding);
        QCOMPARE(fixed.label(), "fp16 autocast except in a");
        QVERIFY(!trainingFixFor(finding, fixed, tree) && !trainingFixFor(finding, {}, tree));
        finding.moment->phase = Phase::Backward;
        QVERIFY(!trainingFixFor(finding, plan, tree));
    }

    void aLabelTellsRunsApart()
    {
        TrainingReport report;
        QCOMPARE(report.label(), "as stored");
        report.plan.rules = {{"a", DType::Fp64}, {"*", DType::Fp16}, {"type:LayerNorm", DType::Fp32}};
        report.options.recipe = {.lossScale = LossScale::parse("128"), .masterWeights = true};
        QCOMPARE(report.label(), "fp16, type:LayerNorm=fp32, master weights, scale 128");
        report.plan.append({{"b", DType::Fp32}, {"c", DType::Fp32}});
        report.plan.autocast = DType::Bf16;
        report.options.recipe = {};
        QCOMPARE(report.label(), "fp16, 3 rules, bf16 autocast");
    }
};

QTEST_APPLESS_MAIN(TrainingTest)
#include "TrainingTest.moc"
