#pragma once

#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/client/Runner.h"
#include "core/report/html/HtmlReport.h"
#include "core/report/record/Record.h"

namespace halfwise {

/// Throws if the file that `option` names cannot be written, or is one of the model's.
void checkOutputPath(const Arguments& arguments, std::string_view option, const std::string& path);

/// The same for --record, --report and --csv.
void checkReportPaths(const Arguments& arguments);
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
