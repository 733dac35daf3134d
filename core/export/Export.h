#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Conversion.h"
#include "core/plan/CheckedPlan.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// The kind of thing that an export writes.
enum class ExportFormat {
    Weights, ///< One checkpoint file, in a format of `fileFormats()`.
    Folder,  ///< A Hugging Face folder.
    Pt2,     ///< A program for `torch.export.load`.
    Onnx,    ///< That program for ONNX Runtime and TensorRT.
    Python,  ///< The plan as Python code.
};

/// Returns what an export to `path` writes, by its extension. A name with no known extension is a Hugging Face folder.
/// Throws a bad-input error for the extension of a format that Halfwise does not write.
ExportFormat exportFormatOf(const std::filesystem::path& path);

/// Returns whether the format holds a forward pass, and so needs a model that can run.
constexpr bool isProgram(ExportFormat format)
{
    return format == ExportFormat::Pt2 || format == ExportFormat::Onnx;
}

/// Returns whether an export to the file `path` is a copy of the checkpoint's own file, with more than its tensors.
bool rewritesOwnFile(const Checkpoint& checkpoint, const std::filesystem::path& path);

/// Returns the tensors that an export writes, with their dtypes under a plan. They have the keys of the checkpoint
/// that the model came from where those are known, and otherwise the keys of the state dict.
std::vector<ExportedTensor> exportedTensors(const ModuleTree& tree, const Resolution& resolution);

/// The outcome of an export.
struct ExportSummary {
    bool written = false; ///< True if the export was written, and false if weights that overflow stopped it.
    std::size_t tensors = 0;
    std::size_t converted = 0;
    std::uint64_t fileBytes = 0;
    bool mixed = false; ///< True if the exported tensors, modules and inputs have several floating-point dtypes.
    std::vector<WeightOverflow> overflows;
    std::vector<std::string> notes;   ///< Sentences for the user on how to load the export, and on what it lacks.
    std::vector<std::string> leftOut; ///< What the original checkpoint holds and the export does not.

    /// Adds to the list of what the export leaves out, and names those items in the first of `notes`.
    void leaveOut(const std::vector<std::string>& more);
    /// Returns a message for the user that says what was written or refused, and what to do next.
    std::string describe(std::string_view fileName) const;
};

/// Names what a checkpoint holds beside its tensors, which only an export in its own format keeps.
std::vector<std::string> contentBesideTensors(const Checkpoint& checkpoint);

/// Throws if an export of this checkpoint cannot go to the file `path`, or would destroy data there.
void checkExportFile(const Checkpoint& checkpoint, const std::filesystem::path& path);

/// Writes the weights under the plan, in the format of the path's extension and in constant memory. If a finite weight
/// would become infinite and `allowOverflow` is false, the destination stays as it was.
ExportSummary exportModel(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& path,
                          bool allowOverflow, const Progress& progress);

struct FolderOptions {
    bool allowOverflow = false;
    std::optional<std::uint64_t> maxShardBytes; ///< The limit on a shard's size. If absent, the original shards stay.
    const Checkpoint* original = nullptr;       ///< The checkpoint that a capture was made from, whose layout to keep.
    /// The folder of the model's configuration, if that is not beside its checkpoint.
    std::filesystem::path modelFolder;
    const Checkpoint* copied = nullptr; ///< A checkpoint whose unconverted copy the export may overwrite.
    std::string planCode;               ///< The result of `folderSnippet`, for a folder that carries its plan as code.
    /// If set, it is called with a readable path for each file of the folder, by name, before any has that name. If it
    /// throws, nothing is written.
    std::function<void(const std::map<std::string, std::filesystem::path>&)> check;
};

/// Writes the weights under the plan to a folder as safetensors, beside the other files that the model needs. In a
/// folder that holds an earlier export, only files that nobody has edited are replaced or removed.
ExportSummary exportFolder(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& folder,
                           const FolderOptions& options, const Progress& progress);

/// Throws unless the folder is new, empty or an earlier export of the pipeline that `component` lies in.
void checkExportPipeline(const std::filesystem::path& component, const std::filesystem::path& folder);

/// Writes a whole diffusers pipeline, in which the converted model replaces the folder `component`. The other
/// components are copied unless an earlier export has put them there, so they can be converted one after another.
ExportSummary exportPipeline(const ModuleTree& tree, const PlanToWrite& plan, const std::filesystem::path& component,
                             const std::filesystem::path& folder, FolderOptions options, const Progress& progress);

/// Returns whether a model's tensors, modules and inputs have more than one floating-point dtype under a plan. A model
/// and its EMA may differ from each other, since each is loaded by itself.
bool isMixed(const ModuleTree& tree, const Resolution& resolution);

/// Returns the counts and the overflows that an export would have, without writing anything.
ExportSummary examineExport(const ModuleTree& tree, const Plan& plan, const Progress& progress);

} // namespace halfwise
