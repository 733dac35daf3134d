#pragma once

#include "core/checkpoint/Conversion.h"
#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

namespace halfwise {

/// What a plan makes of one model. The vectors follow the tree's indices.
struct Resolution {
    std::vector<DType> modules;
    std::vector<bool> reached; ///< a module that no rule reaches runs as stored
    std::vector<DType> tensors;
    std::map<std::string, DType> inputs;
};

/// Throws a bad-input error, with the nearest names, for a rule that matches nothing.
Resolution resolve(const Plan& plan, const ModuleTree& tree);

/// What a rule changes: modules and tensors by the first of their names, in ascending order.
struct Reach {
    std::vector<std::size_t> modules;
    std::vector<std::size_t> tensors;
};

std::vector<Reach> reachesOf(const std::vector<std::string>& matches, const ModuleTree& tree);

/// Under the keys of the checkpoint that the model came from, where that is known; otherwise the state dict.
std::vector<ExportedTensor> exportedTensors(const ModuleTree& tree, const Resolution& resolution);

/// The plan as it is saved: with the dtype of each tensor, so that it also applies to a bare checkpoint.
Plan withSavedTensors(Plan plan, const ModuleTree& tree);

/// The plan of a bare checkpoint, for the model that it belongs to, whose names may start with a base-model prefix.
/// `lost` gets the matches that fit neither way.
/// `set` is where the model's weights lay in a training checkpoint.
Plan carriedOver(const Plan& plan, const ModuleTree& tree, std::vector<std::string>& lost, const std::string& set = {});

/// What lies in a module and beneath it, by dtype. A tied tensor counts once.
struct Totals {
    std::array<std::uint64_t, kDTypeCount> bytes{};
    std::uint64_t values = 0;

    std::uint64_t bytesOf(DType dtype) const { return bytes.at(static_cast<std::size_t>(dtype)); }
    std::uint64_t allBytes() const;
    void add(DType dtype, std::uint64_t count);
};

/// Of the whole model.
Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution);
/// One entry per module.
std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
