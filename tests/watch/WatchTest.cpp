// The history, the forecasts and the merging of ranks, on messages that are made by hand.

#include "core/watch/WatchAnalysis.h"
#include "tests/support/Fixtures.h"

#include <QTest>

#include <random>

using namespace halfwise;
using probe::StepPart;

namespace {

/// An analysis of ranks that each have a model with the one child "block".
class Ranks
{
public:
    explicit Ranks(std::size_t ranks = 1)
    {
        for (std::size_t rank = 0; rank < ranks; ++rank) {
            analysis.take(rank, dumpJson({{"type", "hello"}, {"rank", rank}, {"program", "train.py"}}));
            analysis.take(rank, R"({"type": "model", "device": "cpu", "tensors": [], "indices": [0, 1], "modules": [
                {"path": "", "type": "Net", "same_as": null}, {"path": "block", "type": "Block", "same_as": null}]})");
        }
    }

    void step(const StepPart::Summary& summary, double peak = 1, std::size_t rank = 0)
    {
        StepPart::Totals totals{.module = 1, .dtype = DType::Fp16, .nearestDType = DType::Fp16, .count = 1};
        totals.absMax = totals.peak = peak;
        totals.headroom = 65504 / peak;
        analysis.take(rank, StepPart{summary, {{totals}}}.bytes());
    }

    void fault(const probe::Fault& found, std::size_t rank = 0)
    {
        analysis.take(rank, dumpJson({{"type", "fault"}, {"fault", found}}));
    }

    WatchAnalysis analysis{1};
};

} // namespace

class WatchTest : public QObject
{
    Q_OBJECT

private slots:
    void aLongHistoryIsBoundedAndKeepsItsExtremes()
    {
        for (unsigned seed = 0; seed < 3; ++seed) {
            std::mt19937 chance(seed);
            std::uniform_real_distribution<double> noise(1, 2);
            const std::size_t steps = 20'000 + chance() % 20'000;
            const std::size_t spike = chance() % (steps / 2);
            Ranks program;
            for (std::size_t step = 0; step < steps; ++step)
                program.step({.step = step, .loss = step == spike ? 9 : noise(chance), .hasLoss = true},
                             step == spike + 1 ? 500 : noise(chance));

            const TrainingReport report = program.analysis.report();
            QVERIFY(report.steps.size() <= StepHistory::kMostSummaries);
            QCOMPARE(report.stepCount(), steps);
            QCOMPARE(report.summaryAt(spike).loss, 9.0);
            QCOMPARE(report.summaryAt(steps - 1000).step, steps - 1000);
            QVERIFY(report.outcome.findings.empty());

            const StepHistory::Rows& rows = program.analysis.history().rows();
            QVERIFY(rows.size() <= StepHistory::kMostRows);
            std::size_t next = 0;
            for (const auto& row : rows) {
                QCOMPARE(row->first, std::exchange(next, row->last + 1));
                QCOMPARE(row->detail.forward[1].peak == 500.0, row->first <= spike + 1 && spike + 1 <= row->last);
            }
            QCOMPARE(next, steps);
        }
    }

    void theStepsBeforeABreakdownStayWhole()
    {
        Ranks program;
        for (std::size_t step = 0; step < 20'000; ++step) {
            if (step == 3000)
                program.fault({.symptomStep = step, .moment = {step}, .module = 1, .op = "aten.mul.Tensor"});
            program.step({.step = step, .loss = step < 3000 ? 1 : qQNaN(), .hasLoss = true});
        }
        const TrainingReport report = program.analysis.report();
        QCOMPARE(report.firstNonFiniteLoss(), 3000);
        for (std::size_t step = 2500; step <= 3000; ++step)
            QCOMPARE(report.summaryAt(step).step, step);
    }

    void growthIsForeseenThroughNoise()
    {
        for (unsigned seed = 0; seed < 8; ++seed) {
            std::mt19937 chance(seed);
            std::uniform_real_distribution<double> noise(0.97, 1.03);
            const auto limitStep = static_cast<double>(500 + chance() % 5000);
            Ranks program;
            for (std::size_t step = 0; static_cast<double>(step) < 0.7 * limitStep; ++step) {
                const double share = static_cast<double>(step) / limitStep;
                program.step({.step = step},
                             noise(chance) * (seed % 2 == 0 ? 10 + 65494 * share : 10 * std::pow(6550.4, share)));
            }
            const std::vector<Finding> findings = program.analysis.outcome().findings;
            QCOMPARE(findings.size(), 1);
            QCOMPARE(findings[0].module, "block");
            QVERIFY(std::abs(static_cast<double>(findings[0].limitStep.value()) / limitStep - 1) < 0.1);
        }
    }

    void aPeakThatLevelsOffIsNoFinding()
    {
        Ranks program;
        for (std::size_t step = 0; step < 2000; ++step)
            program.step({.step = step}, 10 + 5000 * std::tanh(static_cast<double>(step) / 100));
        QVERIFY(program.analysis.outcome().findings.empty());
    }

    void ranksAreMergedInAnyOrder()
    {
        std::vector<std::size_t> order{0, 1, 2};
        do {
            Ranks program(3);
            for (const std::size_t rank : order) {
                program.fault(
                    rank == 1
                        ? probe::Fault{.moment = {0, Phase::Backward}, .module = 1, .op = "aten.sqrt.default"}
                        : probe::Fault{.symptom = probe::Symptom::Gradients, .beginning = probe::Beginning::OtherRank},
                    rank);
                program.step({.loss = static_cast<double>(rank), .shardSquares = 3, .hasLoss = true}, 1, rank);
            }
            const TrainingReport report = program.analysis.report();
            QCOMPARE(report.outcome.findings.size(), 1);
            QCOMPARE(report.outcome.breakdown.value().rank, 1);
            QCOMPARE(report.steps.at(0).loss, 1.0);
            QCOMPARE(report.steps.at(0).gradientNorm, 3.0);
        } while (std::ranges::next_permutation(order).found);
    }

    void aPartThatIsCutShortIsRefused()
    {
        const std::string bytes = StepPart{{.step = 7}, {{}}, {{}}}.bytes();
        QCOMPARE(StepPart::fromBytes(bytes).bytes().size(), bytes.size());
        QCOMPARE(StepPart::fromBytes(bytes).summary.step, 7);
        for (std::size_t length = 0; length < bytes.size(); ++length)
            QVERIFY_THROWS_EXCEPTION(Error, StepPart::fromBytes(bytes.substr(0, length)));
    }
};

QTEST_APPLESS_MAIN(WatchTest)
#include "WatchTest.moc"
