#pragma once

#include "core/checkpoint/TensorData.h"
#include "core/checkpoint/torch/Pickle.h"

#include <map>
#include <set>

namespace halfwise {

/// A reference from a torch.save pickle to a storage: ("storage", type, key, device, count). The legacy format adds a
/// view of the storage, or None.
struct StorageId {
    std::string_view key;
    DType dtype = DType::UInt8;
    std::string_view device = "cpu";
    std::int64_t count = 0;
    std::int64_t viewOffset = 0;
    bool isLegacy = false;

    /// Reads a storage's reference from a pickle's value, or returns nothing if the value is no such reference.
    static std::optional<StorageId> of(const PickleValue& value, std::string_view subject);
    /// Returns the pickle instructions for this storage reference in torch.save's zip format.
    std::string pickled() const;
};

/// A pickled call that rebuilds a tensor. Its arguments begin with (storage, offset, shape, strides).
struct TensorCall {
    const PickleValue* arguments;
    StorageId storage;
    std::int64_t offset;
    TensorData data;
    bool isQuantised;
    bool isRetypable; ///< True if an export can convert the pickled tensor: its dtype is among `kPlanDTypes`.
};

/// A storage of a rewritten torch.save file: its key, its original values and the dtype to write them in.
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
    /// Returns the pickled calls that rebuild tensors, in the pickle's order.
    const std::vector<TensorCall>& calls() const { return m_calls; }
    /// Returns the index in `calls` of a pickle's value, or nothing if the value rebuilds no tensor.
    std::optional<std::size_t> callOf(const PickleValue& value) const;
    /// Returns PyTorch's names for the dtypes in this pickle that Halfwise does not know.
    const std::set<std::string>& unknownDTypes() const { return m_unknownDTypes; }

    /// Returns the pickle with a new dtype for each of `calls`, and adds its storages to `storages`. Views that all get
    /// one dtype still share their storage, with their offsets and strides. Otherwise each run of overlapping views
    /// gets a storage of its own.
    std::string retyped(const std::vector<DType>& dtypes, std::vector<OutputStorage>& storages) const;

private:
    std::optional<TensorCall> readCall(std::string_view function, const PickleValue& arguments);
    TensorData valuesOf(std::string_view key, DType dtype, std::int64_t offset,
                        std::optional<std::int64_t> count) const;
    void split(std::vector<std::size_t> views, const std::vector<DType>& dtypes, std::vector<PickleEdit>& edits,
               std::vector<OutputStorage>& storages) const;
    /// Adds the edits that turn the legacy format's storage references into those of the zip format.
    void updateReferences(std::vector<PickleEdit>& edits) const;
    /// Returns whether an edited pickle parses to the intended tensors. A pickle is a program, so an edit can mean
    /// something else in one that no pickler wrote.
    bool readsBack(std::string_view result, const std::vector<DType>& dtypes,
                   const std::vector<OutputStorage>& storages) const;
    PickleEdit editFor(const TensorCall& call, const OutputStorage& storage, std::int64_t start) const;

    std::unique_ptr<const Pickle> m_pickle;
    Storages m_storages;
    std::string m_subject;
    std::vector<TensorCall> m_calls;
    /// The index in `m_calls` of each tensor's pickled call, keyed both by the call and by its argument tuple.
    std::unordered_map<const PickleValue*, std::size_t> m_callIndex;
    std::set<std::string> m_unknownDTypes;
};

/// Throws if one more tensor would exceed the limits on tensors and names. Shared values can make a small pickle stand
/// for an enormous tree.
void checkTensorCount(std::size_t count, std::size_t nameBytes, std::string_view subject);

/// Returns the dtype for one of PyTorch's names, such as "float32", or nothing for an unknown name.
std::optional<DType> dtypeFromTorchName(std::string_view name);

/// Returns the pickle instructions that rebuild a row-major tensor from a storage that holds nothing else.
std::string pickledTensor(std::string_view key, DType dtype, std::vector<std::int64_t> shape, std::string_view name);

} // namespace halfwise
