#pragma once

// Reads and writes tensors as HDF5 datasets, in the types that h5py and Keras use.

#include "core/checkpoint/Conversion.h"
#include "core/checkpoint/hdf5/Library.h"

namespace halfwise::hdf5 {

/// The attribute that names the dtype of a bf16 or fp8 dataset, which HDF5 stores as opaque bytes.
inline const std::string kDTypeAttribute = "dtype";
/// The HDF5 attribute that holds a tensor's name, if that name cannot be recovered from its dataset's path.
inline const std::string kNameAttribute = "halfwise_name";

/// Returns whether the file is a whole model in Keras's older .h5 format. Keras writes bf16 there with no attribute,
/// and cannot read that back.
inline bool isOlderKerasFile(const File& file)
{
    return file.check(H5Aexists(file, "keras_version")) > 0;
}

/// Returns a dataset's dtype, or nothing for text, compound types, references and opaque bytes of an unknown kind.
std::optional<DType> dtypeOf(const File& file, hid_t dataset);
/// Returns a dataset's HDF5 type in this machine's byte order.
Id memoryTypeOf(const File& file, hid_t dataset);
/// Returns the HDF5 type for a dtype, or throws if HDF5 cannot hold it. `name` names the tensor in that error.
Id typeFor(const File& file, DType dtype, std::string_view name);
/// Returns the value of `kDTypeAttribute` for a dtype, or an empty string if the dtype needs none.
std::string opaqueName(DType dtype);

// In the following functions, `creation` is a dataset's list of creation properties.
std::vector<H5Z_filter_t> filtersOf(const File& file, hid_t creation);
/// Returns false for a virtual or external dataset, whose values lie in other files.
inline bool isInsideFile(hid_t creation)
{
    return H5Pget_layout(creation) != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
}

/// Returns how many chunks a dataset of this shape has, written or not, or 0 if the dataset is not chunked.
std::uint64_t chunkCountOf(hid_t creation, const std::vector<std::int64_t>& shape);

/// Passes the values of the dataset at `address` to `consume` in pieces. The HDF5 lock is held only while reading one.
void readDataset(const File& file, hobj_ref_t address, const TensorData& layout, const ByteSink& consume);

/// Creates a dataset and fills it with a converted tensor. `creation` is the dataset's list of creation properties.
Id writeDataset(const File& file, hid_t parent, const std::string& link, hid_t space, hid_t creation,
                Conversion& conversion, const ExportedTensor& tensor);

/// Returns link creation properties that mark a link's name as UTF-8.
Id utf8Links(const File& file);

} // namespace halfwise::hdf5
