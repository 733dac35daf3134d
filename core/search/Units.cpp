#include "core/search/Units.h"

#include "core/base/Text.h"
#include "core/plan/edits/Pins.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns, for each module, the first of the modules that must share its dtype, as tied ones do.
std::vector<std::size_t> leadersIn(const ModuleTree& tree)
{
    std::vector<std::size_t> leaders;
    for (const Module& module : tree.modules())
        leaders.push_back(module.identity);
    const auto leaderOf = [&](std::size_t module) {
        while (leaders[module] != module)
            module = leaders[module];
        return module;
    };
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor) {
        const std::size_t one = leaderOf(tree.ownerOf(tensor));
        const std::size_t other = leaderOf(tree.ownerOf(tree.identityOf(tensor)));
        if (tree.tensors()[tensor].isConvertible())
            leaders[std::max(one, other)] = std::min(one, other);
    }
    for (std::size_t module = 0; module < leaders.size(); ++module)
        leaders[module] = leaderOf(module);
    return leaders;
}

} // namespace

Units::Units(const Graph& graph, const Plan& start) : m_tree(*graph.tree), m_writer(m_tree)
{
    const Resolution resolution = resolve(start, m_tree);
    Plan pins;
    for (const std::string& pin : start.pins)
        pins.rules.push_back({pin, DType::Fp32});
    for (const auto& [input, unused] : resolve(pins, m_tree).inputs) {
        if (resolution.inputs.contains(input))
            m_inputRules.push_back({"input:" + literalMatch(input), resolution.inputs.at(input)});
    }
    const Pinned pinned = Pinned::by(start.pins, m_tree);

    const std::vector<std::size_t> leaders = leadersIn(m_tree);
    for (std::size_t module = 0; module < leaders.size(); ++module) {
        m_ofModule.push_back(leaders[module] == module ? m_units.size() : m_ofModule[leaders[module]]);
        Unit& unit = leaders[module] == module ? m_units.emplace_back() : m_units[m_ofModule.back()];
        unit.modules.push_back(module);
        if (pinned.modules[module])
            unit.pinned = resolution.dtypeOf(module);
    }
    for (const Trace& trace : graph.traces) {
        for (const Call& call : trace.calls)
            m_units[m_ofModule[call.module]].matters = true;
    }
    for (const std::size_t unit : m_ofModule)
        m_pinned.modules.push_back(m_units[unit].pinned);

    for (std::size_t index = 0; index < m_tree.tensors().size(); ++index) {
        const StoredTensor& tensor = m_tree.tensors()[index];
        const std::size_t owner = m_ofModule[m_tree.ownerOf(index)];
        const DType dtype = resolution.tensors[index];
        const bool isPinned = tensor.isConvertible() && (pinned.tensors[index] || m_units[owner].pinned);
        m_pinned.tensors.push_back(isPinned && !tensor.tiedTo ? std::optional(dtype) : std::nullopt);
        m_ofTensor.push_back(isPinned ? m_units.size() : owner);
        if (isPinned)
            m_units.push_back({.pinned = dtype});
        m_units[owner].matters = m_units[owner].matters || tensor.isConvertible();
        if (tensor.tiedTo)
            continue;
        const bool moves = tensor.isConvertible() && !isPinned;
        const std::uint64_t least = byteSize(moves ? DType::Fp16 : dtype, tensor.data.count());
        m_leastBytes += least;
        m_units[owner].savedBytes += moves ? byteSize(DType::Fp32, tensor.data.count()) - least : 0;
    }
}

std::string Units::nameOf(std::size_t unit) const
{
    const std::vector<std::size_t>& modules = m_units[unit].modules;
    return modules.empty() ? "a tensor" : moduleLabel(m_tree.modules()[modules[0]].path);
}

Assignment Units::all(bool wide) const
{
    Assignment assignment;
    for (const Unit& unit : m_units)
        assignment.push_back(unit.pinned ? !isHalf(*unit.pinned) : wide && unit.matters);
    return assignment;
}

std::vector<Rule> Units::rulesFor(const Assignment& assignment, DType narrow) const
{
    RuleWriter::Wanted wanted = m_pinned;
    for (std::size_t module = 0; module < m_ofModule.size(); ++module) {
        const std::size_t unit = m_ofModule[module];
        if (!m_units[unit].pinned && m_units[unit].matters)
            wanted.modules[module] = assignment[unit] ? DType::Fp32 : narrow;
    }
    std::vector<Rule> rules = m_writer.write(wanted, narrow);
    rules.insert(rules.end(), m_inputRules.begin(), m_inputRules.end());
    return rules;
}

std::uint64_t Units::bytesUnder(const Assignment& assignment) const
{
    std::uint64_t bytes = m_leastBytes;
    for (std::size_t unit = 0; unit < m_units.size(); ++unit)
        bytes += assignment[unit] ? m_units[unit].savedBytes : 0;
    return bytes;
}

} // namespace halfwise
