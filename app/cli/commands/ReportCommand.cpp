#include "app/cli/PreparedJob.h"
#include "app/jobs/training/FollowJob.h"

namespace halfwise {

int reportCommand(const Arguments& arguments)
{
    checkOutputPaths(arguments);
    const OpenRecord opened = openRecord(arguments.model.source);
    const auto& [model, tree, plan] = opened.record->heading();
    HtmlReport report{model, tree, plan, opened.record->run()};
    if (!report.run)
        report.trainings.push_back(opened.training.value());
    if (!arguments.style.operations.empty()) {
        if (!report.run || report.run->operations.empty())
            throw badInput("{} lists no operations. 'halfwise run --record' writes them.", arguments.model.source);
        resolve({{{arguments.style.operations, DType::Fp32}}}, *tree);
    }
    saveReports(arguments, report);
    return report.run ? printReport(*report.run, *tree, report.plan, arguments.style)
                      : printReport(report.trainings[0], arguments.style);
}

} // namespace halfwise
