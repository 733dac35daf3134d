#include "app/cli/PlannedJob.h"
#include "app/client/Gains.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

void printGains(const GainReport& report, const GainComparison& comparison)
{
    const bool onCpu = report.isOnCpu();
    Table table("lrrrrr", {std::string(comparison.title()), onCpu ? "Memory, estimated" : "Peak memory", "Of fp32",
                           "Casts", onCpu ? "Time on this CPU" : "Time", onCpu ? "" : "Of fp32"});
    for (const Gain* gain : comparison.all()) {
        if (gain->isMeasured())
            table.add(
                {report.labelOf(*gain), formatBytes(gain->peakBytes),
                 formatRatio(static_cast<double>(gain->peakBytes), static_cast<double>(comparison.fp32.peakBytes)),
                 formatCount(gain->casts), formatSeconds(gain->seconds),
                 onCpu ? "" : formatRatio(gain->seconds, comparison.fp32.seconds)});
        else
            table.add({report.labelOf(*gain), "failed"});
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
    PlannedJob job(arguments, line.progress());
    const GainOptions options{arguments.run.device,
                              arguments.training ? GainOptions::Work::Training : GainOptions::Work::Inference,
                              arguments.recipe().forSnippet()};
    const GainReport report = measureGains(job.runner, job.model, *job.tree, job.plan, options, line.progress());
    line.clear();

    const GainComparison& comparison = report.comparisons.at(0);
    if (arguments.style.json)
        fmt::print("{}\n", dumpJson(report.toJson(comparison), 2));
    else
        printGains(report, comparison);
    return comparison.plan.isMeasured() ? 0 : static_cast<int>(Error::Kind::Unsafe);
}

} // namespace halfwise
