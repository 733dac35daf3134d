#pragma once

#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/client/InputFiles.h"
#include "app/client/Runner.h"
#include "core/report/html/HtmlReport.h"
#include "core/report/record/Record.h"

namespace halfwise {

/// Throws if a file that the command would write is one that it reads, is written twice, or cannot be written.
/// `inputs` holds what it reads beyond what its arguments name.
void checkOutputPaths(const Arguments& arguments, InputFiles inputs = {});
/// With --report and --csv.
void saveReports(const Arguments& arguments, const HtmlReport& report);

/// What the commands that run a model start from. Whatever can be refused is refused here, before the model runs.
struct PlannedJob {
    PlannedJob(const Arguments& arguments, const Progress& progress);

    /// With --save-plan.
    void savePlan(const Arguments& arguments, std::optional<std::vector<PlanRepair>> repairs) const;

    Runner runner;
    Model model;
    std::shared_ptr<const ModuleTree> tree;
    Plan plan;
    std::vector<std::string> notes;
    std::optional<Record> record; ///< with --record
};

} // namespace halfwise
