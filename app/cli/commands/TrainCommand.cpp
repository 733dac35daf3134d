#include "app/cli/PreparedJob.h"
#include "app/jobs/training/TrainJob.h"

namespace halfwise {

int trainCommand(const Arguments& given)
{
    Arguments arguments = given;
    arguments.model.train = true;
    const Recipe recipe = arguments.recipe();
    ProgressLine line;
    PreparedJob job(arguments, line.progress());
    const JobInput& input = job.input;
    const RunSettings& settings = job.settings;
    if (!arguments.savePlan.empty()) {
        const CheckReport checked =
            input.engineIn(job.engines).check(input.model, input.plan, {settings}, line.progress());
        savePlan(CheckedPlan(input.plan, checked.repairs), *input.tree, arguments.savePlan);
    }

    TrainRequest request{.options = {settings, recipe}, .notes = job.notes};
    if (!arguments.record.empty())
        request.record =
            std::make_shared<Record>(arguments.record, Record::Heading{arguments.model.source, input.tree, input.plan});
    TrainResult result = trainJob(job.engines, input, request, line.progress());
    line.clear();

    try { // the files come first, since printing fails if the reader of standard output has gone
        if (request.record)
            request.record->commit();
        saveReports(arguments, {arguments.model.source, input.tree, input.plan, {}, {result.report}});
    } catch (const Error&) {
        result.interruption = std::current_exception();
    }
    const int status = printReport(result.report, arguments.style);
    if (result.interruption)
        std::rethrow_exception(result.interruption);
    return status;
}

} // namespace halfwise
