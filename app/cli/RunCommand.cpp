#include "app/cli/PlannedJob.h"

namespace halfwise {

int runCommand(const Arguments& arguments)
{
    ProgressLine line;
    PlannedJob job(arguments, line.progress());
    RunOptions options = arguments.run;
    options.details = job.record || !arguments.htmlReport.empty() || !arguments.style.operations.empty();
    RunReport report = arguments.verify
                           ? job.runner.runVerified(job.model, *job.tree, job.plan, options, line.progress())
                           : job.runner.run(job.model, job.plan, options, line.progress());
    line.clear();

    report.notes.insert(report.notes.end(), job.notes.begin(), job.notes.end());
    job.savePlan(arguments, report.repairs);
    if (job.record) {
        job.record->setRun(report);
        job.record->commit();
    }
    saveReports(arguments, {arguments.model.source, job.tree, job.plan, report});
    return printReport(report, *job.tree, arguments.style);
}

} // namespace halfwise
