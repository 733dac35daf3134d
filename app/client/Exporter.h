#pragma once

#include "app/client/Runner.h"
#include "core/plan/Export.h"

namespace halfwise {

struct ExportOptions {
    std::string device = "auto";
    bool exact = false;
    bool allowOverflow = false;
    Verification verification; ///< of this plan, if one was made
    std::optional<std::uint64_t> maxShardBytes;
};

struct ExportOutcome {
    ExportSummary summary;
    std::optional<std::vector<PlanRepair>> repairs; ///< absent if they are unchecked
};

/// Writes an open model under a plan, with the repairs that the plan needs.
class Exporter
{
public:
    Exporter(Runner& runner, const Model& model, const ModuleTree& tree, const Progress& progress)
        : m_runner(runner), m_model(model), m_tree(tree), m_progress(progress)
    {
    }

    /// Throws for a destination that `write` would refuse, so that no slow work comes before that.
    void checkDestination(const std::filesystem::path& path) const;
    /// The path's extension picks the format.
    ExportOutcome write(Plan plan, const std::filesystem::path& path, const ExportOptions& options);

private:
    /// A saved plan keeps its repairs, and otherwise the engine finds them. Where it cannot, they stay unchecked, and
    /// `notes` hears why.
    Plan withRepairs(Plan plan, const ExportOptions& options, std::vector<std::string>& notes);
    ExportSummary writeWeights(const Plan& plan, const std::filesystem::path& path, const ExportOptions& options);
    ExportSummary writeProgram(Plan& plan, const std::filesystem::path& path, const ExportOptions& options);

    Runner& m_runner;
    const Model& m_model;
    const ModuleTree& m_tree;
    const Progress& m_progress;
};

} // namespace halfwise
