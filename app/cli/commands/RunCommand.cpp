#include "app/cli/PreparedJob.h"

namespace halfwise {

int runCommand(const Arguments& arguments)
{
    ProgressLine line;
    PreparedJob job(arguments, line.progress());
    const JobInput& input = job.input;
    RunOptions options = arguments.run;
    options.settings = job.settings;
    options.details = !arguments.record.empty() || !arguments.htmlReport.empty() || !arguments.style.operations.empty();
    if (arguments.verify)
        input.model.requireSource("Verifying");
    job.calibrate(line.progress());
    RunResult run = runJob(job.engines, input, options, line.progress());
    line.clear();

    RunReport& report = run.report;
    report.notes.insert(report.notes.end(), job.notes.begin(), job.notes.end());
    if (!arguments.savePlan.empty())
        savePlan(CheckedPlan(input.plan, report.repairs), *input.tree, arguments.savePlan);
    if (!arguments.record.empty())
        saveRunRecord(run, arguments.model.source, input.tree, arguments.record);
    saveReports(arguments, {arguments.model.source, input.tree, input.plan, report});
    return printReport(report, *input.tree, input.plan, arguments.style);
}

} // namespace halfwise
