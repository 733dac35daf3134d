#include "core/plan/training/OptimizerState.h"

#include "core/checkpoint/names/Conventions.h"
#include "core/checkpoint/names/NameWords.h"
#include "core/plan/Plan.h"

namespace halfwise {

OptimizerState OptimizerState::of(const ModuleTree& tree)
{
    OptimizerState state{std::vector<bool>(tree.modules().size()), std::vector<bool>(tree.tensors().size())};
    if (tree.checkpoint().hasGraph)
        return state;
    for (const WeightSet& set : tree.checkpoint().sets) {
        if (const auto module = set.kind == WeightSet::Kind::Optimizer ? tree.findModule(set.path) : std::nullopt)
            state.modules[*module] = true;
    }
    for (std::size_t module = 0; module < state.modules.size(); ++module)
        state.modules[module] = state.modules[module] || state.modules[tree.modules()[module].parent];
    for (std::size_t tensor = 0; tensor < state.tensors.size(); ++tensor)
        state.tensors[tensor] =
            state.modules[tree.ownerOf(tensor)] || isNamedAsOptimizerSlot(lastPart(tree.tensors()[tensor].name));
    return state;
}

bool OptimizerState::isNamedBy(const std::string& glob, const ModuleTree& tree)
{
    const auto beginsGlob = [&](const WeightSet& set) {
        const std::string path = set.kind == WeightSet::Kind::Optimizer ? literalMatch(set.path) : "";
        return !path.empty() && (glob == path || glob.starts_with(path + '.') || glob.starts_with(path + '*'));
    };
    const std::vector<WeightSet>& sets = tree.checkpoint().sets;
    return mentions(glob, {"optim", "opt*", "opt.", "opt_state", "adam"}) || isNamedAsOptimizerSlot(glob) ||
           std::any_of(sets.begin(), sets.end(), beginsGlob);
}

} // namespace halfwise
