// The table of finding kinds, and the JSON of reports.

#include "core/base/JsonFields.h"
#include "core/report/SearchReport.h"
#include "core/report/TrainingReport.h"
#include "core/report/findings/FindingGroups.h"
#include "core/report/findings/SourceExcerpt.h"
#include "core/report/findings/Verdict.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

Finding fullFinding()
{
    return {FindingKind::NoKernel,
            Severity::Warning,
            "a",
            "aten.inv",
            3,
            "m.py:1",
            "Text.",
            {"b"},
            "cuda",
            {{{"a", DType::Fp32}}, {"b"}},
            {{Edit::Reach::OwnCode, DType::Fp32, "a"}, Edit::leavingAutocast(Edit::Reach::Subtree, "b")},
            Moment{2, Phase::Optimizer},
            "y = inv(x)",
            "y = inv(x.float())",
            {"x"}};
}

RunReport fullRun()
{
    ModuleReport module{.path = "a", .dtype = DType::Fp16, .order = 0, .absMax = 1e6, .absMin = 1, .error = HUGE_VAL};
    module.exponents = {{1, 0, 2}, -3};
    module.ranges = {{DType::Fp16, 1, 2, 1.5}, {DType::Fp32, 4, 1e6, 9}};
    return {.device = "cpu",
            .reference = DType::Fp64,
            .batches = {{false, NAN, 1, 0.5}},
            .modules = {module},
            .findings = {fullFinding()},
            .autocast = DType::Bf16,
            .repairs = {{"no_kernel", "a", "aten.inv", "m.py:1"}},
            .fix = TriedFix{{{{"a", DType::Fp32}}, {"b"}}, 0.25, true, 8},
            .forecast = {{{DType::Bf16, {}}}},
            .operations = {{"a", "aten.inv"}},
            .outputs = {{"loss", true, 0.5}}};
}

QString keysOf(const OrderedJson& json)
{
    QStringList keys;
    for (const auto& item : json.items())
        keys << QString::fromStdString(item.key());
    return keys.join(' ');
}

template <class Report>
Report readBack(const OrderedJson& json)
{
    return parseJson(dumpJson(json), "a report").get<Report>();
}

} // namespace

class ReportTest : public QObject
{
    Q_OBJECT

private slots:
    void everyKindHasARowWithAUniqueKeyAndAUsableGist()
    {
        std::set<std::string_view> keys;
        for (int index = 0; index < static_cast<int>(FindingKind::Count); ++index) {
            const Finding finding{.kind = static_cast<FindingKind>(index), .module = "fc", .inputs = {"x"}};
            const std::string_view key = infoOf(finding.kind).key;
            QVERIFY(keys.insert(key).second);
            QVERIFY(!key.empty() && key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string_view::npos);
            QCOMPARE(readBack<Finding>(finding).kind, finding.kind);
            const std::string gist = finding.gist();
            QVERIFY2(gist.find(' ') != std::string::npos && gist.find_first_of("{}.") == std::string::npos,
                     gist.c_str());
            const std::string verdict = RunReport{.reference = DType::Fp32, .findings = {finding}}.verdict();
            QVERIFY2(verdict.ends_with(". The outputs are finite.") && verdict.find('{') == std::string::npos,
                     verdict.c_str());
        }
    }

    void aRunThatPyTorchContradictsIsNotSafe()
    {
        RunReport report;
        QVERIFY(Verdict(report).safety == Verdict::Safety::Safe);
        report.verification = {false, true};
        QVERIFY(Verdict(report).safety == Verdict::Safety::Doubtful);
    }

    void followOnFindingsFoldUnderTheirCause()
    {
        using enum FindingKind;
        const Fix both{{{"a", DType::Fp32}, {"b", DType::Fp32}}};
        const std::vector<Finding> findings{
            {.kind = Underflow, .severity = Severity::Warning, .fix = {{{"c", DType::Fp32}}}},
            {.kind = Overflow, .fix = both},
            {.kind = Overflow, .fix = {{both.rules[1]}}},
            {.kind = DTypeMismatch, .severity = Severity::Warning, .fix = both},
            {.kind = ResultWrong, .severity = Severity::Warning}};
        const std::vector<FindingGroup> causes = groupByCause(findings);
        QCOMPARE(causes.size(), 3U);
        QVERIFY(causes[0].finding == 1 && causes[0].followOns == std::vector<std::size_t>({2, 4}));
        QVERIFY(causes[1].finding == 0 && causes[2].finding == 3);
    }

    void foldingLosesNoFinding()
    {
        std::mt19937 random(7);
        for (int round = 0; round < 200; ++round) {
            std::vector<Finding> findings(random() % 8);
            for (Finding& finding : findings) {
                finding.kind = static_cast<FindingKind>(random() % kFindingKinds.size());
                finding.severity = static_cast<Severity>(random() % 3);
                finding.fix.rules.assign(random() % 2, {std::to_string(random() % 2), DType::Fp32});
            }
            std::multiset<std::size_t> seen;
            for (const FindingGroup& cause : groupByCause(findings)) {
                seen.insert(cause.finding);
                seen.insert(cause.followOns.begin(), cause.followOns.end());
            }
            QCOMPARE(seen.size(), findings.size());
            QCOMPARE(std::set(seen.begin(), seen.end()).size(), findings.size());
        }
    }

    void anExcerptShowsTheReplacementInItsContextWhileTheFileHoldsTheStatement()
    {
        using enum SourceLine::Role;
        const Scratch scratch;
        const std::string file =
            scratch.write("a:b.py", "def f(x):\r\n    y = inv(\r\n        x)\r\n    return y").string();
        Finding finding{.source = file + ":3", .code = "y = inv(\n    x)", .replacement = "y = inv(x.float())"};
        const std::vector<SourceLine> expected{{Context, 1, "def f(x):"},
                                               {Removed, 2, "    y = inv("},
                                               {Removed, 3, "        x)"},
                                               {Added, 0, "    y = inv(x.float())"},
                                               {Context, 4, "    return y"}};
        QVERIFY(sourceExcerpt(finding) == expected);
        finding.source = "/moved/a:b.py:3";
        QVERIFY(sourceExcerpt(finding, std::filesystem::path(file).parent_path()) == expected);
        for (const std::string& source : {file + ":1", file + ":99", file + ":", file, std::string("gone.py:3")}) {
            finding.source = source;
            QVERIFY(sourceExcerpt(finding) == statementOf(finding));
        }
    }

    void aLowBitFormatIsNotJudgedWithoutAReference()
    {
        RunReport report{.modules = {{}}};
        QCOMPARE(report.safetyKey(), "safe");
        QVERIFY(report.verdict().ends_with("their error is unknown without a reference."));
        report.modules[0].format = LowBitFormat::parse("int4_g32");
        QCOMPARE(OrderedJson(report)["safety"].get<std::string>(), "not_judged");
        report.reference = DType::Fp32;
        QCOMPARE(report.safetyKey(), "safe");
    }

    void theVerdictNamesACauseAheadOfItsConsequence()
    {
        using enum FindingKind;
        const auto causeOf = [](FindingKind warning, FindingKind error) {
            const RunReport report{.findings = {{warning, Severity::Warning}, {error, Severity::Error}}};
            return report.firstCause()->kind;
        };
        QCOMPARE(causeOf(Underflow, ResultWrong), Underflow);
        QCOMPARE(causeOf(NoKernel, ResultWrong), ResultWrong);
        QCOMPARE(causeOf(InputRounded, ChoiceChanged), InputRounded);
        QCOMPARE(causeOf(Underflow, Overflow), Overflow);
    }

    void aRunReadsBackWholeAndOnlyTheEngineSendsEdits()
    {
        const OrderedJson json = toEngineJson(fullRun());
        const auto report = readBack<RunReport>(json);
        QCOMPARE(dumpJson(toEngineJson(report)), dumpJson(json));
        QVERIFY(report.findings[0].edits == fullFinding().edits && report.findings[0].moment == fullFinding().moment);
        QVERIFY(readBack<RunReport>(report).findings[0].edits.empty());
        QVERIFY(!readBack<RunReport>(RunReport()).reference);
    }

    void trainingStepsAndSearchesReadBackWhole()
    {
        TrainingStep step{{3, NAN, 1, 128, HUGE_VAL, {}, true, true, 0.5},
                          {fullRun().modules, {{}}},
                          {"cpu", {fullFinding()}, fullFinding(), {1024, "Text."}, {{"a", DType::Fp16, 2}}}};
        step.detail.backward[0].parameters = {.dtype = DType::Bf16, .count = 3, .exponents = {{1, 2}, -20}};
        QCOMPARE(dumpJson(readBack<TrainingStep>(step)), dumpJson(step));

        const Candidate candidate{DType::Fp16, {{"*", DType::Fp16}}, 64, {{1, 0.5, 2}, {1, HUGE_VAL}}, {}, {{"a"}}};
        const SearchReport search{.tried = {{}, candidate}, .best = 1, .met = true, .passes = 7, .heldOut = 1};
        QCOMPARE(dumpJson(readBack<SearchReport>(search)), dumpJson(search));
    }

    void theDocumentedKeysComeInTheirOrder()
    {
        QCOMPARE(keysOf(RunReport()),
                 "device exact reference finite loss reference_loss error result_error safety verdict outputs samples "
                 "autocast verified retraced "
                 "verification pass_seconds first_pass_seconds notes findings fix repairs forecast batches modules");
        QCOMPARE(keysOf(Finding()), "kind severity module op count source message also_in device fix code replacement");
        QCOMPARE(keysOf(SearchReport{.tried = {{}}, .best = 0}),
                 "met passes device exact reference target tolerance max_bytes headroom ignore_loss error bytes rules "
                 "repairs batches wide loss reference_loss top1_agreement kl_divergence held_out verified verification "
                 "notes best tried");
        QCOMPARE(keysOf(TrainingReport()),
                 "device exact reference steps optimizer lr momentum betas eps weight_decay clip_norm accumulate "
                 "warmup loss_scale master_weights autocast complete loss "
                 "reference_loss scale gradient_norm reference_gradient_norm step_seconds skipped_steps "
                 "first_nonfinite_step findings breakdown recommended_loss_scale recommendation notes modules");
    }

    void aDamagedReportIsRefused()
    {
        const std::vector<std::pair<const char*, OrderedJson>> damages{{"/findings/0/kind", "fire"},
                                                                       {"/findings/0/severity", "fatal"},
                                                                       {"/findings/0/phase", "rest"},
                                                                       {"/findings/0/count", -1},
                                                                       {"/modules/0/dtype", "int64"},
                                                                       {"/modules/0/ranges/0/dtype", "bool"},
                                                                       {"/modules/0/exponents/first", 1000},
                                                                       {"/forecast/0/dtype", "fp32"},
                                                                       {"/autocast", "fp64"}};
        for (const auto& [place, value] : damages) {
            OrderedJson json(fullRun());
            json.at(OrderedJson::json_pointer(place)) = value;
            QVERIFY_THROWS_EXCEPTION(std::exception, readBack<RunReport>(json));
        }
    }
};

QTEST_APPLESS_MAIN(ReportTest)
#include "ReportTest.moc"
