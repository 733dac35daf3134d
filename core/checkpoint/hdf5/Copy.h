#pragma once

#include "core/checkpoint/hdf5/Datasets.h"

namespace halfwise::hdf5 {

/// Maps the address of each dataset that is a tensor to its index in `Checkpoint::tensors`.
using TensorAddresses = std::map<hobj_ref_t, std::size_t>;

/// Copies an HDF5 file with the conversion's dtypes. Groups, links, attributes, references between objects, chunks and
/// lossless compression stay as they are.
void copyFile(const File& source, const TensorAddresses& tensors, Conversion& conversion, AtomicFile& output);

} // namespace halfwise::hdf5
