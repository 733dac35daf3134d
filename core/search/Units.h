#pragma once

#include "core/graph/Graph.h"
#include "core/plan/RuleWriter.h"

namespace halfwise {

/// For each unit, whether it is in fp32 and not in the target dtype.
using Choice = std::vector<bool>;

/// What a search moves as one: a module's own code and tensors, with the modules that share those.
struct Unit {
    std::vector<std::size_t> modules; ///< none for a tensor that is pinned by itself
    std::uint64_t savedBytes = 0;     ///< by going from fp32 to the target
    std::optional<DType> pinned;
    bool matters = false; ///< false for a mere container, whose dtype has no effect
};

/// A model as the units of one search, and the way from a choice among them to a plan.
class Units
{
public:
    /// `start` has the pins, and says what the pinned modules are. Throws for a pin that matches nothing.
    Units(const Graph& graph, const Plan& start);

    const ModuleTree& tree() const { return m_tree; }
    std::size_t size() const { return m_units.size(); }
    const Unit& operator[](std::size_t unit) const { return m_units[unit]; }
    std::size_t ofModule(std::size_t module) const { return m_ofModule[module]; }
    std::size_t ofTensor(std::size_t tensor) const { return m_ofTensor[tensor]; }

    std::string nameOf(std::size_t unit) const;

    /// All that is not pinned on one side.
    Choice all(bool wide) const;
    std::vector<Rule> rulesFor(const Choice& choice, DType narrow) const;
    std::uint64_t bytesUnder(const Choice& choice) const;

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
