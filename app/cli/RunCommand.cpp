#include "app/cli/PlannedJob.h"

namespace halfwise {

int runCommand(const Arguments& arguments)
{
    ProgressLine line;
    PlannedJob job(arguments, line.progress());
    RunReport report = arguments.verify
                           ? job.runner.runVerified(job.model, *job.tree, job.plan, arguments.run, line.progress())
                           : job.runner.run(job.model, job.plan, arguments.run, line.progress());
    line.clear();

    report.notes.insert(report.notes.end(), job.notes.begin(), job.notes.end());
    job.savePlan(arguments, report.repairs);
    if (job.record) {
        job.record->setRun(report);
        job.record->commit();
    }
    return printReport(report, arguments.style);
}

} // namespace halfwise
