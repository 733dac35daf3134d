#include "app/jobs/exporting/SaveJob.h"

#include "core/base/AtomicFile.h"

namespace halfwise {

void savePlan(const PlanToWrite& plan, const ModuleTree& tree, const std::filesystem::path& path,
              const InputFiles& inputs)
{
    inputs.checkOutput("The plan", path);
    savedForm(plan, tree).save(path);
}

void saveRunRecord(const RunResult& run, const std::string& title, const std::shared_ptr<const ModuleTree>& tree,
                   const std::filesystem::path& path, const InputFiles& inputs)
{
    inputs.checkOutput("The record", path);
    Record record(path, {title, tree, run.provenance.plan});
    record.setRun(run.report);
    record.commit();
}

void saveHtmlReport(const HtmlReport& report, const std::filesystem::path& path, const InputFiles& inputs)
{
    inputs.checkOutput("The report", path);
    saveText(path, report.page());
}

} // namespace halfwise
