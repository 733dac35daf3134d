#include "app/jobs/exporting/SaveJob.h"

#include "core/base/AtomicFile.h"

namespace halfwise {

void savePlan(const PlanToWrite& plan, const ModuleTree& tree, const std::filesystem::path& path,
              const InputFiles& inputs, const Progress& progress)
{
    inputs.checkOutput("The plan", path);
    const Plan saved = savedForm(plan, tree);
    progress.throwIfCancelled();
    saved.save(path);
}

void saveRunRecord(const RunResult& run, const std::string& title, const std::shared_ptr<const ModuleTree>& tree,
                   const std::filesystem::path& path, const InputFiles& inputs, const Progress& progress)
{
    inputs.checkOutput("The record", path);
    const std::string stage = "Saving " + path.filename().string();
    progress.report(0, stage);
    Record record(path, {title, tree, run.provenance.plan});
    progress.report(1.0 / 3, stage);
    record.setRun(run.report);
    progress.report(2.0 / 3, stage);
    record.commit();
}

void saveHtmlReport(const HtmlReport& report, const std::filesystem::path& path, const InputFiles& inputs,
                    const Progress& progress)
{
    inputs.checkOutput("The report", path);
    const std::string page = report.page();
    progress.throwIfCancelled();
    saveText(path, page);
}

} // namespace halfwise
