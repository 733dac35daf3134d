#pragma once

#include "core/engine/exec/Invocation.h"
#include "core/engine/memory/MemoryBudget.h"
#include "core/plan/ModuleTree.h"

namespace halfwise {

/// The converted weights of one model on one device. Plans share those that they give the same dtype, and a weight that
/// no plan holds stays until its room is needed.
class WeightStore
{
public:
    struct Entry {
        MemoryBudget::Share share;
        at::Tensor values; ///< undefined until the first holder makes them
        std::uint64_t lastWanted = 0;
        bool wasUsed = false;
    };

    /// By the tree's tensor, and null for a tied one.
    using Entries = std::vector<std::shared_ptr<Entry>>;

    /// One plan's part of the store. Holding some weights of a model that is too large would gain little, so each list
    /// is whole or empty.
    struct Lease {
        Entries weights;
        Entries widened;                 ///< the half parameters in fp32 again, for a CPU that stands in for a GPU
        MemoryBudget::Share workingRoom; ///< for the largest weight that is made anew at each use
    };

    WeightStore(const ModuleTree& tree, at::Device device, Imitation imitation, std::uint64_t limit);

    /// `dtypes` has one for each of the tree's tensors.
    Lease lease(const std::vector<DType>& dtypes);
    /// Makes a weight from its stored values.
    at::Tensor convert(std::size_t tensor, DType dtype);
    /// The finite values that this conversion makes infinite.
    std::uint64_t overflows(std::size_t tensor, DType dtype);

    /// Drops weights that no plan holds, the longest unused first, until the bytes fit. False if they cannot.
    bool makeRoom(std::uint64_t bytes);
    MemoryBudget& budget() { return m_budget; }
    /// How many weights `convert` has made.
    std::uint64_t conversions() const { return m_conversions; }

private:
    struct Key {
        std::size_t tensor;
        DType dtype;
        DType through; ///< what the values are rounded to first: the stored dtype, unless they are widened

        bool operator<(const Key& other) const
        {
            return std::tie(tensor, dtype, through) < std::tie(other.tensor, other.dtype, other.through);
        }
    };

    const TensorData& stored(std::size_t tensor) const { return m_tree.tensors()[tensor].data; }
    Alignment alignmentFor(const Key& key) const;
    std::uint64_t costOf(const Key& key) const;
    Entries reserve(const std::vector<Key>& keys);

    const ModuleTree& m_tree;
    at::Device m_device;
    Imitation m_imitation;
    MemoryBudget m_budget;
    std::map<Key, std::shared_ptr<Entry>> m_entries;
    std::map<std::pair<std::size_t, DType>, std::uint64_t> m_overflows;
    std::uint64_t m_leases = 0;
    std::uint64_t m_conversions = 0;
};

} // namespace halfwise
