#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

bool looksLikeHdf5(Bytes content);
/// Each numeric dataset is a tensor, named by its path with dots. Nothing outside the file is opened.
Checkpoint readHdf5(const std::shared_ptr<const MappedFile>& file);

/// A .keras file is a zip with the model's configuration and an HDF5 file of its weights.
bool isKerasArchive(const ZipArchive& zip);
Checkpoint readKerasArchive(const std::shared_ptr<const ZipArchive>& zip,
                            const std::shared_ptr<const MappedFile>& file);

/// A group for each module and a dataset for each tensor, with ties as hard links.
void writeHdf5(Conversion& conversion, AtomicFile& file);

} // namespace halfwise
