#pragma once

#include "app/jobs/RunJob.h"
#include "app/jobs/exporting/ExportCheck.h"
#include "app/sources/InputFiles.h"
#include "core/export/Export.h"
#include "core/export/Snippet.h"

namespace halfwise {

struct ExportOptions {
    RunSettings settings;
    std::filesystem::path path; ///< The destination, whose extension picks the format.
    bool verify = false;        ///< True to compare the run, and then the loaded export, with the live model.
    /// True not to load a compressed-tensors folder before it gets its name, which is otherwise done without `verify`.
    bool skipsLoading = false;
    Verification verification; ///< The result of verifying this plan earlier, if any. The export then reuses it.
    bool allowOverflow = false;
    bool allowDamage = false;
    /// Called with an explanation before a program is written whose batch size or lengths have to be fixed. Without
    /// this function, such a file is not written.
    std::function<void(const std::string&)> acceptFixedShapes;
    std::optional<std::uint64_t> maxShardBytes;
    bool wholePipeline = false; ///< True to write the whole diffusers pipeline that the model is a component of.
    std::optional<OptimizerSettings> optimizer; ///< The optimiser for a .py export's training code, if it has any.
    InputFiles inputs; ///< The files that the caller reads beside the model, which the export must not replace.
};

struct ExportResult {
    Provenance provenance;
    ExportSummary summary;
    std::optional<std::vector<PlanRepair>> repairs; ///< The plan's repairs, or nothing if the plan could not be run.
    std::string fixedShapes;       ///< Why a program was refused for needing fixed input shapes, or empty.
    std::vector<Finding> findings; ///< A finding for each tensor that the plan destroys.
    Verification verification;     ///< Whether the run is what the live model gives.
    Loader loader;
    LoadingReport loading;

    /// Returns whether both the run and the loaded export agree with the live model, or nothing if that is not known.
    std::optional<bool> isVerified() const
    {
        if (verification.equal == false || loading.passed == false)
            return false;
        return verification.equal ? loading.passed : std::nullopt;
    }
    /// Returns sentences for the user on how the export ended and what to do next.
    std::string describe(std::string_view fileName) const;
};

/// Writes the model under the plan: checks the destination, verifies if asked, finds the repairs, writes, and loads
/// the export again if it verifies. Weights that would overflow or be destroyed, and fixed shapes, give a result with
/// nothing written unless they are allowed. A compressed-tensors folder of a model with a source is loaded before it
/// gets its name, and refused if that goes wrong.
ExportResult exportJob(Engines& engines, const JobInput& given, const ExportOptions& options, const Progress& progress);

/// Returns the Python that a .py export would hold. The plan is checked first, if the model can run.
std::string snippetJob(Engines& engines, const JobInput& input, const RunSettings& settings,
                       const std::optional<OptimizerSettings>& optimizer, const Progress& progress);

/// Returns the model's folder if it is a component of a diffusers pipeline.
std::optional<std::filesystem::path> componentFolder(const Model& model, const ModuleTree& tree);

} // namespace halfwise
