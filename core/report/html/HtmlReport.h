#pragma once

#include "core/plan/ModuleTree.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

/// One page for someone who has no Halfwise. It has no script, and loads nothing.
struct HtmlReport {
    using Table = std::vector<std::vector<std::string>>; ///< with its heading first

    std::string model;
    std::shared_ptr<const ModuleTree> tree;
    Plan plan; ///< that of the run, if there is one
    std::optional<RunReport> run;
    std::vector<TrainingReport> trainings;
    Table comparison; ///< of named plans

    std::string page() const;
};

} // namespace halfwise
