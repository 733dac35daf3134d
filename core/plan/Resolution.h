#pragma once

#include "core/plan/tree/LinearLayers.h"

namespace halfwise {

/// The precision that a plan gives to each module, tensor and input of one model. The vectors are indexed like the
/// `ModuleTree`'s modules and tensors.
struct Resolution {
    std::vector<DType> modules;
    std::vector<bool> reached; ///< For each module, whether a rule reaches it. One that none reaches runs as stored.
    std::vector<DType> tensors;
    std::map<std::string, DType> inputs;
    std::vector<bool> reachedTensors;  ///< Whether a rule reaches each tensor. Index it by `ModuleTree::identityOf`.
    std::vector<bool> withoutAutocast; ///< For each module, whether the plan runs it with autocast off.
    std::optional<DType> autocast;     ///< The plan's autocast. Without one, no module is marked in `withoutAutocast`.
    Quantisations formats;             ///< The weights with a low-bit format. `tensors` has the dtype of their values.

    /// Returns the dtype that a module computes in.
    DType dtypeOf(std::size_t module) const { return modules[module]; }
    /// Returns a tensor's format if it has one, and otherwise its dtype.
    Precision precisionOfTensor(const ModuleTree& tree, std::size_t tensor) const;
    /// Returns the format of a linear layer that has one, and otherwise the module's dtype.
    Precision precisionOf(const ModuleTree& tree, std::size_t module) const;
    /// Returns the dtype of the plan's autocast in a module, unless that module runs without.
    std::optional<DType> autocastOf(std::size_t module) const
    {
        return withoutAutocast[module] ? std::nullopt : autocast;
    }
};

/// Applies a plan's rules to a model. Throws a bad-input error, with the nearest names, for a rule that matches
/// nothing. The same goes for `Plan::noAutocast`, except on a bare checkpoint, which lacks some of the modules. Also
/// throws for a format that reaches no linear layer, or that does not fit one.
Resolution resolve(const Plan& plan, const ModuleTree& tree);

/// The modules and tensors that one rule's match reaches, as ascending indices of their first names in the tree.
struct Reach {
    std::vector<std::size_t> modules;
    std::vector<std::size_t> tensors;
};

/// Returns a function that tells whether a rule's match reaches anything in the tree. The tree must outlive it.
std::function<bool(const std::string&)> matchTester(const ModuleTree& tree);
std::vector<Reach> reachesOf(const std::vector<std::string>& matches, const ModuleTree& tree);

/// Returns for each module whether one of the matches reaches it. Unlike a rule's reach, this follows no tied tensor.
std::vector<bool> modulesMatching(const std::vector<std::string>& matches, const ModuleTree& tree);
/// Returns matches that reach exactly the marked modules: one for each whole subtree, and `own:` for the others.
std::vector<std::string> matchesOfModules(const std::vector<bool>& modules, const ModuleTree& tree);
/// Throws a bad-input error, with the nearest names, for a match of `Plan::noAutocast` that reaches no module.
void checkNoAutocast(const std::vector<std::string>& matches, const ModuleTree& tree);

} // namespace halfwise
