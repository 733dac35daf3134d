#pragma once

#include "core/base/JsonFields.h"
#include "core/plan/tree/ModuleTree.h"

namespace halfwise {

/// The one module tree of all the models in all ranks of a watched program. It only grows, and a module keeps its
/// index.
class ProgramModels
{
public:
    ProgramModels() { add({{"modules", Json::array()}, {"tensors", Json::array()}}); }

    /// Adds what the tree lacks of a model's outline, which has the form of a record's. Returns the tree's index for
    /// each of the outline's modules.
    std::vector<std::size_t> add(const Json& outline);

    /// Returns the tree, at an address that stays the same.
    const ModuleTree& tree() const { return *m_current; }
    /// Returns the tree as it is now.
    const std::shared_ptr<const ModuleTree>& shared() const { return m_shared; }

private:
    Json m_outline{{"modules", Json::array()}, {"tensors", Json::array()}, {"inputs", Json::array()}};
    std::shared_ptr<const ModuleTree> m_shared;
    std::optional<ModuleTree> m_current;
};

} // namespace halfwise
