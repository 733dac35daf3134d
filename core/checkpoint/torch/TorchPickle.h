#pragma once

#include "core/checkpoint/TensorData.h"
#include "core/checkpoint/torch/Pickle.h"

#include <map>
#include <set>

namespace halfwise {

/// How a pickle of torch.save refers to a storage: ("storage", type, key, device, count), and in the format from before
/// the zip, a view of it or None.
struct StorageId {
    std::string_view key;
    DType dtype = DType::UInt8;
    std::string_view device = "cpu";
    std::int64_t count = 0;
    std::int64_t viewOffset = 0;
    bool isLegacy = false;

    /// Absent for a value that refers to no storage.
    static std::optional<StorageId> of(const PickleValue& value, std::string_view subject);
    /// As the zip has it, with no view.
    std::string pickled() const;
};

/// A call that rebuilds a tensor. Its arguments begin with (storage, offset, shape, strides).
struct TensorCall {
    const PickleValue* arguments;
    StorageId storage;
    std::int64_t offset;
    TensorData data;
    bool isQuantised;
    bool isRetypable; ///< its dtype is one of a plan's, and the storage's type alone names it
};

/// A storage as it is to be written.
struct OutputStorage {
    std::string key;
    TensorData values;
    DType dtype;
};

/// A pickle of torch.save, with the storages that it refers to.
class TorchPickle
{
public:
    using Storages = std::map<std::string_view, Storage>;

    TorchPickle(std::unique_ptr<const Pickle> pickle, Storages storages, std::string subject);

    const PickleValue& root() const { return m_pickle->root(); }
    const std::string& subject() const { return m_subject; }
    /// In the order of the pickle.
    const std::vector<TensorCall>& calls() const { return m_calls; }
    /// The index of the call that this value is.
    std::optional<std::size_t> callOf(const PickleValue& value) const;
    /// PyTorch's names for dtypes that some tensors have, and that Halfwise does not know.
    const std::set<std::string>& unknownDTypes() const { return m_unknownDTypes; }

    /// The pickle with a dtype for each call, and the storages to go with it. Views that keep one dtype between them
    /// keep their storage too, with its offsets and strides; otherwise each run of overlapping views gets its own.
    std::string retyped(const std::vector<DType>& dtypes, std::vector<OutputStorage>& storages) const;

private:
    std::optional<TensorCall> readCall(std::string_view function, const PickleValue& arguments);
    TensorData valuesOf(std::string_view key, DType dtype, std::int64_t offset,
                        std::optional<std::int64_t> count) const;
    void split(std::vector<std::size_t> views, const std::vector<DType>& dtypes, std::vector<PickleEdit>& edits,
               std::vector<OutputStorage>& storages) const;
    /// Adds the edits that turn the references of the format from before the zip into those of the zip.
    void updateReferences(std::vector<PickleEdit>& edits) const;
    /// A pickle is a program, and an edit can mean something else in one that no pickler wrote.
    bool readsBack(std::string_view result, const std::vector<DType>& dtypes,
                   const std::vector<OutputStorage>& storages) const;
    PickleEdit editFor(const TensorCall& call, const OutputStorage& storage, std::int64_t start) const;

    std::unique_ptr<const Pickle> m_pickle;
    Storages m_storages;
    std::string m_subject;
    std::vector<TensorCall> m_calls;
    std::unordered_map<const PickleValue*, std::size_t> m_callIndex; ///< by the call, and by its arguments
    std::set<std::string> m_unknownDTypes;
};

/// Throws unless there is room for one more. Shared values can make a small pickle an enormous tree.
void checkTensorCount(std::size_t count, std::size_t nameBytes, std::string_view subject);

/// Reads "float32" as in `torch.float32`.
std::optional<DType> dtypeFromTorchName(std::string_view name);

/// The instructions that rebuild a row-major tensor from a storage that holds nothing else.
std::string pickledTensor(std::string_view key, DType dtype, std::vector<std::int64_t> shape, std::string_view name);

} // namespace halfwise
