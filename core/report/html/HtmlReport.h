#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/report/TrainingReport.h"
#include "core/report/quality/EvaluationReport.h"

namespace halfwise {

/// A report as one self-contained HTML page, for readers who have no Halfwise. The page has no script, and loads
/// nothing.
struct HtmlReport {
    using Table = std::vector<std::vector<std::string>>; ///< Rows of cells. The first row is the heading.

    std::string model;
    std::shared_ptr<const ModuleTree> tree;
    Plan plan; ///< The plan that the reported forward run used, if there is such a run.
    std::optional<RunReport> run;
    std::vector<TrainingReport> trainings;
    Table comparison; ///< The table that compares named plans.
    std::optional<EvaluationReport> evaluation;

    std::string page() const;
};

} // namespace halfwise
