#pragma once

#include "core/checkpoint/Conversion.h"
#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

namespace halfwise {

/// What a plan makes of one model. The vectors follow the tree's indices.
struct Resolution {
    std::vector<Precision> modules;
    std::vector<bool> reached; ///< a module that no rule reaches runs as stored
    std::vector<DType> tensors;
    std::map<std::string, DType> inputs;
    std::vector<bool> reachedTensors; ///< by the first of their names

    /// Returns the dtype that a module computes in.
    DType dtypeOf(std::size_t module) const { return modules[module].compute; }
};

/// Throws a bad-input error, with the nearest names, for a rule that matches nothing.
Resolution resolve(const Plan& plan, const ModuleTree& tree);

/// What a rule changes: modules and tensors by the first of their names, in ascending order.
struct Reach {
    std::vector<std::size_t> modules;
    std::vector<std::size_t> tensors;
};

/// Tells whether a rule would match anything. The tree must outlive it.
std::function<bool(const std::string&)> matchTester(const ModuleTree& tree);
std::vector<Reach> reachesOf(const std::vector<std::string>& matches, const ModuleTree& tree);

/// Under the keys of the checkpoint that the model came from, where that is known; otherwise the state dict.
std::vector<ExportedTensor> exportedTensors(const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
