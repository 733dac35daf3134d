// Paired intervals, requirements, and the verdict of an evaluation.

#include "core/base/JsonFields.h"
#include "core/report/html/HtmlReport.h"
#include "core/report/quality/EvaluationReport.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Returns a report on one metric, with a sample for each pair of the plan's and the reference's figure.
EvaluationReport reportOf(const std::string& metric, const std::vector<std::pair<double, double>>& samples,
                          const std::string& requirements = {})
{
    EvaluationReport report({}, {{metric}, Requirement::parseList(requirements)});
    report.take(
        {{"metrics", Json::array({metric})}, {"of", samples.size()}, {"device", "cpu"}, {"is_reference", false}});
    for (const auto& [plan, reference] : samples) {
        const Json row{{"sample", report.samples()},
                       {"figures", Json::array({Json::array({plan, reference, 1})})},
                       {"finite", true},
                       {"reference_finite", true}};
        report.take({{"rows", Json::array({row})}});
    }
    return report;
}

QString verdictOf(const EvaluationReport& report)
{
    return QString::fromStdString(report.verdict());
}

/// Returns 200 answers, of which the plan has lost and gained so many.
std::vector<std::pair<double, double>> answers(std::size_t lost, std::size_t gained)
{
    std::vector<std::pair<double, double>> samples(200 - lost - gained, {1, 1});
    samples.insert(samples.end(), lost, {0, 1});
    samples.insert(samples.end(), gained, {1, 0});
    return samples;
}

} // namespace

class EvaluationTest : public QObject
{
    Q_OBJECT

private slots:
    void answersThatAreUnlikeTheReferencesMakeThePlanDoubtful()
    {
        const auto severity = [](std::size_t changed, const std::string& requirements = {}) {
            EvaluationReport report = reportOf("agreement", answers(changed, 0), requirements);
            report.setComplete();
            return report.severity();
        };
        QVERIFY(!severity(2));
        QVERIFY(severity(120) == Severity::Warning);
        QVERIFY(!severity(30, "agreement>=80%"));

        EvaluationReport embeddings = reportOf("cosine", {{1, 1}, {1, 1}});
        embeddings.setComplete();
        QVERIFY(!embeddings.severity());
        embeddings.take(Json::parse(R"({"rows": [{"sample": 2, "figures": [[0.5, 1, 1]], "finite": true,
            "reference_finite": true, "change": {"sample": 2, "input": "", "plan": "", "reference": ""}}]})"));
        QVERIFY(embeddings.severity() == Severity::Warning);

        const RunReport safe{.reference = DType::Fp32};
        const auto tree = std::make_shared<const ModuleTree>(std::make_shared<const Checkpoint>());
        const std::string page = HtmlReport{"m", tree, {}, safe, {}, {}, embeddings}.page();
        QVERIFY(page.find(">Doubtful. No overflow. On 3 samples") < page.find(">Safe. "));
    }

    void equalWeightsGiveThePairedTInterval()
    {
        PairedMean mean;
        for (const double difference : {1, 2, 3, 4, 5})
            mean.add({100 * difference + difference, 100 * difference, 1});
        const double margin = 2.7764 * std::sqrt(2.5 / 5);
        QCOMPARE(mean.interval(false)[0], 3 - margin);
        QCOMPARE(mean.interval(false)[1], 3 + margin);
    }

    void theIntervalCoversTheTrueChangeInNineteenTrialsOfTwenty()
    {
        // The tokens of a sample move together, so that an interval over tokens would be far too narrow.
        constexpr int kTrials = 4000;
        constexpr double kChange = 0.3;
        std::mt19937 chance(7);
        std::normal_distribution<double> noise;
        int covered = 0;
        for (int trial = 0; trial < kTrials; ++trial) {
            PairedMean mean;
            for (int sample = 0; sample < 60; ++sample) {
                const double tokens = std::uniform_int_distribution(5, 100)(chance);
                const double reference = tokens * (4 + noise(chance));
                mean.add({reference + tokens * (kChange + noise(chance)), reference, tokens});
            }
            covered += mean.interval(false)[0] < kChange && kChange < mean.interval(false)[1] ? 1 : 0;
        }
        QVERIFY2(covered > 0.93 * kTrials && covered < 0.965 * kTrials, qPrintable(QString::number(covered)));
    }

    void theVerdictTellsNoiseFromHarm()
    {
        VERIFY_CONTAINS(verdictOf(reportOf("accuracy", answers(3, 2))), "which is within the noise");
        VERIFY_CONTAINS(verdictOf(reportOf("accuracy", answers(20, 2))), "90% against 99%, which is worse");
        VERIFY_CONTAINS(verdictOf(reportOf("accuracy", answers(2, 20))), "better");
        QCOMPARE(reportOf("accuracy", answers(20, 2)).findings().at(0).kind, FindingKind::MetricChanged);
        QVERIFY(reportOf("accuracy", answers(2, 20)).findings().empty());
        QVERIFY(reportOf("accuracy", answers(0, 0)).metrics()[0].interval[0] < 0);
        VERIFY_CONTAINS(verdictOf(reportOf("accuracy", {{0, 1}})), "One sample");
    }

    void onlyAWholeEvaluationMeetsARequirement()
    {
        EvaluationReport met = reportOf("accuracy", answers(14, 0), "accuracy >= 93%");
        EvaluationReport missed = reportOf("accuracy", answers(15, 0), "accuracy>=0.93");
        QVERIFY(!met.passes());
        met.setComplete();
        missed.setComplete();
        QVERIFY(met.passes() && !missed.passes());
        VERIFY_CONTAINS(verdictOf(missed), "misses accuracy>=0.93, with 0.925");
        QVERIFY(!Requirement::parse("kl<=1").isMetBy(NAN) && !Requirement::parse("kl>=1").isMetBy(NAN));
        for (const char* text : {"kl", "kl<1", ">=1", "kl<=", "kl<=nan", "kl<=1 or so"})
            QVERIFY_THROWS_EXCEPTION(Error, Requirement::parse(text));
    }
};

QTEST_APPLESS_MAIN(EvaluationTest)
#include "EvaluationTest.moc"
