#pragma once

// Checkpoints as they lie on disk, which open at once and with no PyTorch.

#include "app/client/Capture.h"
#include "core/export/EmbeddedPlan.h"

namespace halfwise {

/// Whether the request names a file or a folder of weights, and nothing that only their model could take.
bool namesCheckpoint(const CaptureRequest& request);

/// What to capture for a checkpoint's model: absent unless its configuration lies with it and PyTorch is set up.
std::optional<CaptureRequest> modelBehind(const Checkpoint& checkpoint);

/// Whether a capture would show all that the checkpoint holds, and leave most of the memory free.
bool isWorthCapturing(const Checkpoint& checkpoint);

/// For a title: the name of the file or the folder, and in the hub's cache that of the repository.
std::string nameOf(const Checkpoint& checkpoint);

/// The plan that MODEL was exported with, for `tree`, which is MODEL itself or the capture of it. Empty if it is no
/// export. `notes` hears of what does not fit.
Plan planCarriedBy(const CaptureRequest& model, const ModuleTree& tree, std::vector<std::string>& notes);

/// A model that can run.
struct OpenModel {
    Model model;
    std::shared_ptr<const ModuleTree> tree;
    Plan carried;                   ///< the plan that it was exported with
    std::vector<std::string> notes; ///< on what does not fit in that
};

/// Opens a MODEL on this machine. A bare checkpoint stands for the model whose configuration lies beside it.
OpenModel openToRun(const CaptureRequest& named, bool carriesPlan, const Progress& progress);

} // namespace halfwise
