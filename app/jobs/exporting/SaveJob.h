#pragma once

// Saves plans, records and reports. Each function throws, and writes nothing, if it is cancelled or if the path is one
// of the `inputs`.

#include "app/jobs/RunJob.h"
#include "app/sources/InputFiles.h"
#include "core/report/html/HtmlReport.h"
#include "core/report/record/Record.h"

namespace halfwise {

/// Writes a plan file, with the dtype of each tensor and with the plan's repairs if they are known.
void savePlan(const PlanToWrite& plan, const ModuleTree& tree, const std::filesystem::path& path,
              const InputFiles& inputs = {}, const Progress& progress = {});

/// Writes the record of a run. `title` names the model in the record.
void saveRunRecord(const RunResult& run, const std::string& title, const std::shared_ptr<const ModuleTree>& tree,
                   const std::filesystem::path& path, const InputFiles& inputs = {}, const Progress& progress = {});

/// Writes a report as one HTML page.
void saveHtmlReport(const HtmlReport& report, const std::filesystem::path& path, const InputFiles& inputs = {},
                    const Progress& progress = {});

} // namespace halfwise
