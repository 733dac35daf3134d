#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

bool isHdf5(const FormatInput& input);
/// Reads an HDF5 file. Each numeric dataset is a tensor, named by its path with dots. No other file is opened.
Checkpoint readHdf5(const FormatInput& input);

/// Returns whether the file is a .keras archive: a zip with a model's configuration and an HDF5 file of its weights.
bool isKerasArchive(const FormatInput& input);
Checkpoint readKerasArchive(const FormatInput& input);

/// Writes an HDF5 file with a group for each module and a dataset for each tensor. Ties become hard links.
void writeHdf5(Conversion& conversion, AtomicFile& file);

} // namespace halfwise
