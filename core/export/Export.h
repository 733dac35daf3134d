#pragma once

#include "core/base/Progress.h"
#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"

namespace halfwise {

enum class ExportFormat { Safetensors, Torch, Hdf5, Keras, Folder, Pt2, Python };

/// By the extension. A name with no known one is a Hugging Face folder; one of a format that is not written is refused.
ExportFormat exportFormatOf(const std::filesystem::path& path);

struct ExportSummary {
    bool written = false; ///< false if it was refused because of `overflows`
    std::size_t tensors = 0;
    std::size_t converted = 0;
    std::uint64_t fileBytes = 0;
    bool mixed = false; ///< whether its tensors, modules and inputs have more than one floating dtype
    std::vector<WeightOverflow> overflows;
    std::vector<std::string> notes;   ///< how to load it, and what it lacks
    std::vector<std::string> leftOut; ///< what the source holds and the export does not

    /// Adds to `leftOut`, and says so in the first note.
    void leaveOut(const std::vector<std::string>& more);
    /// What happened and what to do next, for the user.
    std::string describe(std::string_view fileName) const;
};

/// What a checkpoint holds beside its tensors, which only its own format keeps.
std::vector<std::string> contentBesideTensors(const Checkpoint& checkpoint);

/// Throws for a file that `exportModel` would refuse to write.
void checkExportFile(const Checkpoint& checkpoint, const std::filesystem::path& path);

/// Writes the weights under the plan in the format of the path's extension, in constant memory. Unless
/// `allowOverflow`, a finite weight that would become infinite leaves the destination as it was.
ExportSummary exportModel(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path,
                          bool allowOverflow, const Progress& progress);

struct FolderOptions {
    bool allowOverflow = false;
    std::optional<std::uint64_t> maxShardBytes; ///< without it, the shards are those of the source
    const Checkpoint* original = nullptr;       ///< the folder that a capture was made from
    std::filesystem::path modelFolder;          ///< where the model's configuration lies, if not with its checkpoint
    const Checkpoint* copied = nullptr;         ///< that of `ExportedFolder`
};

/// The same as safetensors in a folder, beside the files that the model needs. Of an earlier export there, it replaces
/// or removes only what nobody has edited.
ExportSummary exportFolder(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& folder,
                           const FolderOptions& options, const Progress& progress);

/// Throws unless the folder is new, empty or an earlier export of the pipeline that `component` lies in.
void checkExportPipeline(const std::filesystem::path& component, const std::filesystem::path& folder);

/// A whole diffusers pipeline, in which the model takes the place of the folder `component`. The other components are
/// copied, unless an earlier export has put them there, so that they can be converted one after the other.
ExportSummary exportPipeline(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& component,
                             const std::filesystem::path& folder, FolderOptions options, const Progress& progress);

/// Whether its tensors, modules and inputs would have more than one floating dtype. A model and its average may differ,
/// since each is loaded by itself.
bool isMixed(const ModuleTree& tree, const Resolution& resolution);

/// What an export would count and refuse, with nothing written.
ExportSummary examineExport(const ModuleTree& tree, const Plan& plan, const Progress& progress);

} // namespace halfwise
