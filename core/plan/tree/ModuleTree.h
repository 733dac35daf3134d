#pragma once

#include "core/checkpoint/Checkpoint.h"

#include <unordered_map>

namespace halfwise {

/// One module of a `ModuleTree`. Other modules and tensors are given by their indices in the tree.
struct Module {
    std::string path;
    std::string type;       ///< The class name, or empty where the file has none.
    std::size_t parent = 0; ///< The index of the parent module. The root is its own parent.
    /// The tree index of the module's first name, which differs from this entry's only for a module with several names.
    std::size_t identity = 0;
    std::vector<std::size_t> children;
    std::vector<std::size_t> tensors; ///< The indices of the tensors that the module owns directly.
    bool isLinear = false;            ///< True if the module is known to be a torch.nn.Linear.
};

/// A checkpoint's modules and tensors as a tree. The root has index 0, and a parent comes before its children.
class ModuleTree
{
public:
    static constexpr std::size_t kRoot = 0;
    static constexpr std::size_t kMaxDepth = 200;

    explicit ModuleTree(std::shared_ptr<const Checkpoint> checkpoint);

    const Checkpoint& checkpoint() const { return *m_checkpoint; }
    const std::vector<Module>& modules() const { return m_modules; }
    const std::vector<StoredTensor>& tensors() const { return m_checkpoint->tensors; }

    std::optional<std::size_t> findModule(const std::string& path) const;
    std::optional<std::size_t> findTensor(const std::string& name) const;
    std::size_t ownerOf(std::size_t tensor) const { return m_facts[tensor].owner; }
    std::uint64_t countOf(std::size_t tensor) const { return m_facts[tensor].count; }
    bool isConvertible(std::size_t tensor) const { return m_facts[tensor].isConvertible; }
    bool isTied(std::size_t tensor) const { return m_facts[tensor].isTied; }
    /// Returns whether `module` is in the subtree of `ancestor`, which includes `ancestor` itself.
    bool isWithin(std::size_t module, std::size_t ancestor) const;
    /// Returns the index of a tied tensor's first name, or the given index for a tensor that is not tied.
    std::size_t identityOf(std::size_t tensor) const { return m_facts[tensor].identity; }
    /// Returns the indices of all names of a tensor, including the given one.
    const std::vector<std::size_t>& namesOf(std::size_t tensor) const { return m_names[identityOf(tensor)]; }
    /// Returns a label for a module: its class, preceded by the kind of weight set, such as an EMA, if it is one.
    std::string kindOf(std::size_t module) const;
    bool hasTypes() const { return !m_checkpoint->modules.empty(); }

private:
    /// The most often read properties of one tensor, packed so that a loop over all tensors stays in the CPU's cache.
    struct Facts {
        std::uint64_t count;
        std::uint32_t owner;
        std::uint32_t identity;
        bool isConvertible;
        bool isTied;
    };

    std::size_t addModule(const std::string& path);

    std::shared_ptr<const Checkpoint> m_checkpoint;
    std::vector<Module> m_modules;
    std::size_t m_pathBytes = 0; ///< The total length of all modules' paths.
    std::vector<Facts> m_facts;
    std::vector<std::vector<std::size_t>> m_names;
    std::unordered_map<std::string, std::size_t> m_moduleIndex;
    std::unordered_map<std::string_view, std::size_t> m_tensorIndex; ///< By name. The checkpoint owns the names.
};

} // namespace halfwise
