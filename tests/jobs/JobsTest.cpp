// The jobs that need no engine. tests/python runs the others through the command line.

#include "app/jobs/OpenJob.h"
#include "app/jobs/exporting/ExportJob.h"
#include "app/jobs/exporting/SaveJob.h"
#include "tests/support/Fixtures.h"

using namespace halfwise;
using namespace halfwise::test;

namespace {

/// Writes a checkpoint with one fp32 weight, and opens it under an fp16 plan.
JobInput weightsWith(const Scratch& scratch, float value)
{
    const SafetensorsEntry weight{
        "layer.weight", DType::Fp32, {1}, [value](const auto& write) { write(std::as_bytes(std::span(&value, 1))); }};
    writeSafetensors(scratch.path("in.safetensors"), {weight}, {});
    const OpenModel opened = openToExport({scratch.path("in.safetensors")}, {}, false, {});
    return {opened.model, opened.tree, Plan::uniform(DType::Fp16)};
}

} // namespace

class JobsTest : public QObject
{
    Q_OBJECT

private slots:
    void aResultIsStaleOnceItsPlanOrSettingsChange()
    {
        Plan plan = Plan::uniform(DType::Fp16);
        const Provenance run{plan, {}, "cpu"};
        const Provenance training{plan, {}, "cpu", true};
        QVERIFY(run.isCurrent(plan, {}) && training.isCurrent(plan, {}));
        QVERIFY(run.isCurrent(plan, {.device = "cpu"})); // which "auto" stood for
        for (const RunSettings& other : {RunSettings{.device = "cuda"}, {.exact = true}, {.reference = std::nullopt}})
            QVERIFY(!run.isCurrent(plan, other));
        QVERIFY(!run.isCurrent(Plan::uniform(DType::Bf16), {}));

        plan.masterWeights = true;
        QVERIFY(run.isCurrent(plan, {}) && !training.isCurrent(plan, {}));
    }

    void anExportThatOverflowsIsOnlyWrittenIfAllowed()
    {
        const Scratch scratch;
        const JobInput input = weightsWith(scratch, 1e6F);
        Engines engines;
        ExportOptions options{.settings = {.exact = true}, .path = scratch.path("out.safetensors")};
        QCOMPARE(exportJob(engines, input, options, {}).summary.overflows.size(), 1U);
        QVERIFY(!std::filesystem::exists(options.path));

        options.allowOverflow = true;
        const ExportResult result = exportJob(engines, input, options, {});
        QVERIFY(result.summary.written && !result.repairs);
        QVERIFY(result.provenance.isCurrent(input.plan, options.settings));
        QCOMPARE(openCheckpoint(options.path)->tensors.at(0).data.dtype, DType::Fp16);
    }

    void anExportWithNoSourceIsWrittenAndCalledUnverified()
    {
        const Scratch scratch;
        const JobInput input = weightsWith(scratch, 1);
        Engines engines;
        const auto exportTo = [&](const std::string& name) {
            return exportJob(engines, input, {.path = scratch.path(name), .verify = true}, {});
        };
        VERIFY_CONTAINS(refusal([&] { exportTo("missing/out.safetensors"); }), "folder does not exist");
        const ExportResult result = exportTo("out.safetensors");
        QVERIFY(result.summary.written && !result.isVerified());
        VERIFY_CONTAINS(QString::fromStdString(result.describe("out.safetensors")), "unverified");
    }

    void aModelThatWasReplacedIsNotRun()
    {
        const Scratch scratch;
        const JobInput input = weightsWith(scratch, 1);
        std::filesystem::rename(scratch.write("other", "another file"), input.model.file);
        Engines engines;
        VERIFY_CONTAINS(refusal([&] { runJob(engines, input, {}, {}); }), "has changed or gone");
    }

    void knownRepairsAreSavedAndSpareACheck()
    {
        const Scratch scratch;
        JobInput input = weightsWith(scratch, 1);
        input.repairs = std::vector{PlanRepair{"dtype_mismatch", "layer", "mm", "model.py:3"}};
        Engines engines;
        const CheckedPlan checked = checkJob(engines, input, {}, {});
        savePlan(checked, *input.tree, scratch.path("plan.json"));
        QVERIFY(Plan::load(scratch.path("plan.json")).savedRepairs() == input.repairs);

        InputFiles inputs;
        inputs.add(input.model, input.tree->checkpoint());
        VERIFY_CONTAINS(refusal([&] { savePlan(checked, *input.tree, input.model.file, inputs); }), "would write over");
    }
};

QTEST_APPLESS_MAIN(JobsTest)
#include "JobsTest.moc"
