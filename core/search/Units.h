#pragma once

#include "core/graph/Graph.h"
#include "core/plan/edits/RuleWriter.h"

namespace halfwise {

/// A search's assignment of dtypes: for each unit, true for fp32 and false for the target dtype.
using Assignment = std::vector<bool>;

/// The smallest part of a model that a search gives a dtype: a module's own code and tensors, with the modules that
/// share them.
struct Unit {
    std::vector<std::size_t> modules; ///< The unit's modules, or none for a tensor that is pinned by itself.
    std::uint64_t savedBytes = 0;     ///< The bytes saved by moving the unit from fp32 to the target dtype.
    std::optional<DType> pinned;
    bool matters = false; ///< True if the unit's dtype has an effect, unlike that of a container such as ModuleList.
};

/// Divides a model into the units of a search, and turns an assignment of dtypes to them into a plan's rules.
class Units
{
public:
    /// Divides the graph's model into units, keeping the pins of the plan `start`. Throws a bad-input error for a pin
    /// that matches nothing.
    Units(const Graph& graph, const Plan& start);

    const ModuleTree& tree() const { return m_tree; }
    std::size_t size() const { return m_units.size(); }
    const Unit& operator[](std::size_t unit) const { return m_units[unit]; }
    std::size_t ofModule(std::size_t module) const { return m_ofModule[module]; }
    std::size_t ofTensor(std::size_t tensor) const { return m_ofTensor[tensor]; }

    std::string nameOf(std::size_t unit) const;

    /// Returns the assignment with every unpinned unit in fp32 if `wide` is true, and otherwise in the target dtype.
    Assignment all(bool wide) const;
    std::vector<Rule> rulesFor(const Assignment& assignment, DType narrow) const;
    std::uint64_t bytesUnder(const Assignment& assignment) const;

private:
    const ModuleTree& m_tree;
    RuleWriter m_writer;
    std::vector<Unit> m_units;
    std::vector<std::size_t> m_ofModule;
    std::vector<std::size_t> m_ofTensor;
    RuleWriter::Wanted m_pinned;
    std::vector<Rule> m_inputRules;
    std::uint64_t m_leastBytes = 0;
};

} // namespace halfwise
