#pragma once

// What torch.save writes: a zip with a pickle and an entry for each storage, or before PyTorch 1.6 the same parts one
// after another. TorchScript archives have the zip's layout too.

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

class SavedObject;

/// `zip` has entered its root folder. The names of the tensors start with `prefix`.
Checkpoint readTorchArchive(const std::shared_ptr<const ZipArchive>& zip, const std::string& prefix = {});

bool looksLikeLegacyTorch(Bytes content);
Checkpoint readLegacyTorch(const SharedBytes& content, const std::string& subject);

/// A dict of tensors in the zip format, which `torch.load(weights_only=True)` reads.
void writeTorchArchive(Conversion& conversion, AtomicFile& file);
/// The same with this object, from a file in the format from before the zip, in the place of the dict.
void writeTorchArchive(const SavedObject& object, Conversion& conversion, AtomicFile& file);

/// The tensors of an archive in the order of its pickle, which is that of pytree.
std::vector<TensorData> readSavedTensors(const SharedBytes& content, const std::string& subject);

} // namespace halfwise
