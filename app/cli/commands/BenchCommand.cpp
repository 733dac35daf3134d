#include "app/cli/PreparedJob.h"
#include "app/jobs/BenchmarkJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

void printBenchmark(const BenchmarkReport& report, const BenchmarkComparison& comparison)
{
    const bool onCpu = report.isOnCpu();
    Table table("lrrrrr", {std::string(comparison.title()), onCpu ? "Memory, estimated" : "Peak memory", "Of fp32",
                           "Casts", onCpu ? "Time on this CPU" : "Time", onCpu ? "" : "Of fp32"});
    for (const BenchmarkVariant* variant : comparison.all()) {
        if (variant->isMeasured())
            table.add(
                {report.labelOf(*variant), formatBytes(variant->peakBytes),
                 formatRatio(static_cast<double>(variant->peakBytes), static_cast<double>(comparison.fp32.peakBytes)),
                 formatCount(variant->casts), formatSeconds(variant->seconds),
                 onCpu ? "" : formatRatio(variant->seconds, comparison.fp32.seconds)});
        else
            table.add({report.labelOf(*variant), "failed"});
    }
    table.print();
    fmt::print("\n");
    for (const std::string& note : report.notes())
        printLines(stdout, note);
    printLines(stdout, report.verdict(comparison));
}

} // namespace

int benchCommand(const Arguments& arguments)
{
    ProgressLine line;
    PreparedJob job(arguments, line.progress());
    const BenchmarkOptions options{arguments.run.settings,
                                   arguments.training ? BenchmarkOptions::Work::Training
                                                      : BenchmarkOptions::Work::Inference,
                                   arguments.recipe().optimizer};
    const BenchmarkReport report = benchmarkJob(job.engines, job.input, options, line.progress()).report;
    line.clear();

    const BenchmarkComparison& comparison = report.comparisons.at(0);
    if (arguments.style.json)
        fmt::print("{}\n", dumpJson(report.toJson(comparison), 2));
    else
        printBenchmark(report, comparison);
    return comparison.plan.isMeasured() ? 0 : static_cast<int>(Error::Kind::Unsafe);
}

} // namespace halfwise
