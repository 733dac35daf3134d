#pragma once

// Tensors as datasets, in the types that h5py and Keras use.

#include "core/checkpoint/Conversion.h"
#include "core/checkpoint/hdf5/Library.h"

namespace halfwise::hdf5 {

/// bf16 and fp8 are opaque bytes, and this attribute names them.
inline const std::string kDTypeAttribute = "dtype";
/// A tensor's name, where its path would give another.
inline const std::string kNameAttribute = "halfwise_name";

/// A whole model as Keras saved it before .keras. There it writes bf16 with no attribute, and cannot read that back.
inline bool isOlderKerasFile(const File& file)
{
    return file.check(H5Aexists(file, "keras_version")) > 0;
}

/// Absent for text, records, references and opaque bytes of an unknown kind.
std::optional<DType> dtypeOf(const File& file, hid_t dataset);
/// The dataset's own type, in this machine's byte order.
Id memoryTypeOf(const File& file, hid_t dataset);
/// Throws for a dtype that HDF5 cannot hold. `name` names the tensor in that error.
Id typeFor(const File& file, DType dtype, std::string_view name);
/// What `kDTypeAttribute` says of this dtype, or nothing if it needs none.
std::string opaqueName(DType dtype);

// These take a list of creation properties.
std::vector<H5Z_filter_t> filtersOf(const File& file, hid_t creation);
/// False for a dataset whose values lie in other files.
inline bool isInsideFile(hid_t creation)
{
    return H5Pget_layout(creation) != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
}

/// How many chunks a dataset of this shape has, written or not. 0 for one that is not chunked.
std::uint64_t chunkCountOf(hid_t creation, const std::vector<std::int64_t>& shape);

/// Hands over the values of the dataset at this address in pieces, and holds the lock only while it reads one.
void readDataset(const File& file, hobj_ref_t address, const TensorData& layout, const ByteSink& consume);

/// Makes the dataset and fills it. `creation` is its list of creation properties.
Id writeDataset(const File& file, hid_t parent, const std::string& link, hid_t space, hid_t creation,
                Conversion& conversion, const ExportedTensor& tensor);

/// The properties that mark a link's name as UTF-8.
Id utf8Links(const File& file);

} // namespace halfwise::hdf5
