#pragma once

#include "app/client/InputFiles.h"
#include "app/client/Runner.h"
#include "core/export/Export.h"
#include "core/export/Snippet.h"

namespace halfwise {

struct ExportOptions {
    std::string device = "auto";
    bool exact = false;
    bool allowOverflow = false;
    Verification verification; ///< of this plan, if one was made
    std::optional<std::uint64_t> maxShardBytes;
    bool wholePipeline = false; ///< a folder becomes the diffusers pipeline that the model is a component of
    std::optional<SnippetOptimizer> optimizer;
    /// Hears, before a .pt2 is written, that its batch size or its lengths will be fixed. With none, it is not written.
    std::function<void(const std::string&)> acceptFixedShapes;
    bool allowDamage = false;
    InputFiles inputs; ///< what the caller reads beside the model, such as a plan
};

struct ExportOutcome {
    ExportSummary summary;
    std::optional<std::vector<PlanRepair>> repairs; ///< absent if they are unchecked
    std::string fixedShapes;                        ///< why a .pt2 was not written, if that is the reason
    std::vector<Finding> findings;                  ///< the tensors that the plan destroys

    /// What happened and what to do next, for the user.
    std::string describe(std::string_view fileName) const;
};

/// The model's folder, if that lies in a diffusers pipeline.
std::optional<std::filesystem::path> componentFolder(const Model& model, const ModuleTree& tree);

/// Writes an open model under a plan, with the repairs that the plan needs.
class Exporter
{
public:
    Exporter(Runner& runner, const Model& model, const ModuleTree& tree, const Progress& progress)
        : m_runner(runner), m_model(model), m_tree(tree), m_progress(progress)
    {
    }

    /// Throws for a destination that `write` would refuse, so that no slow work comes before that.
    void checkDestination(const std::filesystem::path& path, const ExportOptions& options) const;
    /// The path's extension picks the format.
    ExportOutcome write(Plan plan, const std::filesystem::path& path, const ExportOptions& options);

private:
    /// The checkpoint that the model's values came from. Empty if only a capture or the hub's cache has them.
    std::filesystem::path ownWeights() const;
    /// Throws if the export would lose something by replacing these files: one, or an index and its shards.
    void checkReplaced(const std::vector<std::filesystem::path>& replaced, ExportFormat format,
                       InputFiles inputs) const;
    /// A saved plan keeps its repairs, and otherwise the engine finds them. Where it cannot, they stay unchecked, and
    /// `notes` hears why.
    PlanToWrite withRepairs(const Plan& plan, const ExportOptions& options, std::vector<std::string>& notes);
    ExportSummary writeWeights(const PlanToWrite& plan, const std::filesystem::path& path,
                               const ExportOptions& options);
    ExportOutcome writeProgram(const Plan& plan, const std::filesystem::path& path, const ExportOptions& options);

    Runner& m_runner;
    const Model& m_model;
    const ModuleTree& m_tree;
    const Progress& m_progress;
};

} // namespace halfwise
