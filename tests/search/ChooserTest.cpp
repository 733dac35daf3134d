// The chooser against brute force, on toy models with seeded sensitivities.

#include "core/search/Chooser.h"
#include "tests/search/RandomSearch.h"

#include <QTest>

using namespace halfwise;
using namespace halfwise::test;

constexpr unsigned kCases = 60;

class ChooserTest : public QObject
{
    Q_OBJECT

private slots:
    void withWeightsOfOneSizeItFindsTheFewestBytes()
    {
        for (unsigned seed = 0; seed < kCases; ++seed) {
            RandomSearch problem(seed, {.hasEqualSizes = true, .roundsOnlyWeights = true});
            const double tolerance = problem.someTolerance();
            QCOMPARE(problem.bytesOf(Chooser(problem.errors).within(tolerance)), problem.leastBytesWithin(tolerance));
        }
    }

    /// The chooser is greedy, and ranks each unit as if its neighbours were in fp32. It can miss the optimum when the
    /// casts between units matter as much as their weights, as they do here.
    void itAlwaysMeetsAToleranceAndMostlyWithTheFewestBytes()
    {
        unsigned optimal = 0;
        for (unsigned seed = 0; seed < kCases; ++seed) {
            RandomSearch problem(seed, {.outputs = 1 + seed % 3});
            const double tolerance = problem.someTolerance();
            const Assignment chosen = Chooser(problem.errors).within(tolerance);
            QVERIFY(problem.errors.estimate(chosen) <= tolerance);
            const double least = problem.leastBytesWithin(tolerance);
            QVERIFY(problem.bytesOf(chosen) <= 1.5 * least);
            optimal += problem.bytesOf(chosen) == least ? 1 : 0;
        }
        QCOMPARE_GE(optimal, kCases * 3 / 4);
    }

    void itAlwaysFitsASizeAndMostlyWithTheLeastError()
    {
        unsigned optimal = 0;
        for (unsigned seed = 0; seed < kCases; ++seed) {
            RandomSearch problem(seed, {.outputs = 1 + seed % 3});
            const double size = std::floor(problem.bytesOf(problem.units.all(false)) * (1 + problem.fraction()));
            const Assignment chosen = Chooser(problem.errors).ofSize(static_cast<std::uint64_t>(size));
            QVERIFY(problem.bytesOf(chosen) <= size);
            const double least =
                problem.bruteForce([&](const Assignment& each) { return problem.bytesOf(each) <= size; },
                                   [&](const Assignment& each) { return problem.errors.estimate(each); });
            QVERIFY(problem.errors.estimate(chosen) <= 1.5 * least);
            optimal += problem.errors.estimate(chosen) <= 1.01 * least ? 1 : 0;
        }
        QCOMPARE_GE(optimal, kCases * 3 / 4);
    }

    void pinsAndUnitsThatNeedFp32KeepTheirDTypes()
    {
        Plan start{{{"a", DType::Fp16}, {"b", DType::Fp32}}};
        start.pins = {"a", "b"};
        RandomSearch problem(1, {}, start);
        const Units& units = problem.units;
        QVERIFY(problem.errors.require(units.ofModule(4), "overflows"));
        const Chooser chooser(problem.errors);
        for (const Assignment& chosen :
             {chooser.smallest(), chooser.within(0), chooser.within(1), chooser.ofSize(1), chooser.ofSize(1 << 20)}) {
            const Resolution resolution = resolve({units.rulesFor(chosen, DType::Fp16)}, units.tree());
            QCOMPARE(resolution.dtypeOf(1), DType::Fp16);
            QCOMPARE(resolution.dtypeOf(2), DType::Fp32);
            QCOMPARE(resolution.dtypeOf(4), DType::Fp32);
        }
        QCOMPARE(units.bytesUnder(chooser.smallest()),
                 units.bytesUnder(units.all(false)) + units[units.ofModule(4)].savedBytes);
        QCOMPARE(chooser.within(1), chooser.smallest());
    }
};

QTEST_APPLESS_MAIN(ChooserTest)
#include "ChooserTest.moc"
