#include "app/cli/PlannedJob.h"

namespace halfwise {

int trainCommand(const Arguments& given)
{
    Arguments arguments = given;
    arguments.model.train = true;
    ProgressLine line;
    PlannedJob job(arguments, line.progress());
    const TrainOptions options{arguments.run.device, arguments.run.exact, arguments.run.reference,
                               arguments.recipe().under(job.plan)};
    if (!arguments.savePlan.empty())
        job.savePlan(arguments,
                     job.runner.check(job.model, job.plan, {options.device, options.exact}, line.progress()).repairs);
    if (job.record)
        job.record->startTraining(options);

    TrainingReport report{job.plan, options};
    std::exception_ptr interruption;
    try {
        job.runner.train(job.model, job.plan, options, line.progress(), [&](TrainingStep& step) {
            step.outcome.notes.insert(step.outcome.notes.end(), job.notes.begin(), job.notes.end());
            report.steps.push_back(step.summary);
            report.outcome = step.outcome;
            if (job.record)
                job.record->append(step);
        });
    } catch (const Error&) { // whatever stopped it, the steps so far are kept
        if (report.steps.empty())
            throw;
        interruption = std::current_exception();
    }
    line.clear();

    try { // before printing, since nobody may be left to read that
        if (job.record)
            job.record->commit();
        saveReports(arguments, {arguments.model.source, job.tree, job.plan, {}, {report}});
    } catch (const Error&) {
        interruption = std::current_exception();
    }
    const int status = printReport(report, arguments.style);
    if (interruption)
        std::rethrow_exception(interruption);
    return status;
}

} // namespace halfwise
