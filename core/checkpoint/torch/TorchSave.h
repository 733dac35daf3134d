#pragma once

// Reads and writes torch.save files: a zip with a pickle and an entry for each storage, or in the legacy format from
// before PyTorch 1.6, the same parts one after another. TorchScript archives have the zip's layout too.

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/zip/ZipArchive.h"

namespace halfwise {

class SavedObject;

/// Returns whether the file is a zip of torch.save or of TorchScript.
bool isTorchArchive(const FormatInput& input);
bool isTorchScript(const FormatInput& input);
Checkpoint readTorchArchive(const FormatInput& input);
/// Reads the root folder of a torch.save or TorchScript zip, and puts `prefix` before the name of each tensor.
Checkpoint readTorchZip(const std::shared_ptr<const ZipArchive>& zip, const std::string& prefix);

/// Returns whether the bytes start like a torch.save file from before PyTorch 1.6.
bool looksLikeLegacyTorch(Bytes content);
/// Reads a torch.save file from before PyTorch 1.6. `subject` names the file in errors.
Checkpoint readLegacyTorch(const SharedBytes& content, const std::string& subject);

/// Writes a dict of tensors in torch.save's zip format, which `torch.load(weights_only=True)` reads.
void writeTorchArchive(Conversion& conversion, AtomicFile& file);
/// Writes the object of a legacy torch.save file in the zip format, with the conversion's dtypes.
void writeTorchArchive(const SavedObject& object, Conversion& conversion, AtomicFile& file);

/// Reads the tensors of a torch.save zip in the order of its pickle, which is the order of pytree's leaves.
std::vector<TensorData> readSavedTensors(const SharedBytes& content, const std::string& subject);

} // namespace halfwise
