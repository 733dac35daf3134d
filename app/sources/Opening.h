#pragma once

// Opens a MODEL on this machine: as a bare checkpoint, which needs no PyTorch, or as a capture that can run.

#include "app/sources/Capture.h"
#include "core/export/EmbeddedPlan.h"

namespace halfwise {

/// An opened PyTorch model or checkpoint, with its module tree and the plan that came with it.
struct OpenModel {
    Model model;
    std::shared_ptr<const ModuleTree> tree;
    Plan carried;                   ///< The plan that the model was exported with, or an empty plan.
    std::vector<std::string> notes; ///< Remarks for the user from opening the model, such as on unmatched rules.
};

/// Returns true if the request names a file or a folder of weights, and has no option that needs a source.
bool namesCheckpoint(const CaptureRequest& request);

/// Returns true if the request names a local folder with a PEFT adapter, and does not drop that.
bool appliesAdapter(const CaptureRequest& request);

/// Returns the source that builds a checkpoint's model, if its configuration lies beside it and PyTorch is set up.
std::optional<CaptureRequest> modelBehind(const Checkpoint& checkpoint);

/// Returns true if capturing a checkpoint's model would hide none of its content, and leave most of the RAM free.
bool isWorthCapturing(const Checkpoint& checkpoint);

/// Returns a title for a checkpoint: the name of its file or folder or, in the hub's cache, of its repository.
std::string nameOf(const Checkpoint& checkpoint);

/// Returns the plan that `model` was exported with, fitted to `tree`, or an empty plan if the model is not an export.
/// Adds a sentence to `notes` about rules that do not fit.
Plan planCarriedBy(const CaptureRequest& model, const ModuleTree& tree, std::vector<std::string>& notes);

/// Returns a model on this machine with the tree of `checkpoint`, which is its opened file.
OpenModel withTree(Model model, std::shared_ptr<const Checkpoint> checkpoint);
/// Opens the file of a model on this machine, which may be a bare checkpoint.
OpenModel withTree(const Model& model);

/// Opens a MODEL so that it can run. A bare checkpoint stands for the model whose configuration lies beside it.
OpenModel openToRun(const CaptureRequest& named, bool carriesPlan, const Progress& progress);

} // namespace halfwise
