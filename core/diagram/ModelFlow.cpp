#include "core/diagram/ModelFlow.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/graph/Program.h"

#include <algorithm>

namespace halfwise {
namespace {

bool isNumbered(const Module& module)
{
    const std::string_view name = lastPart(module.path);
    return !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Returns whether at least two of a module's children, and more than half, have one class and children of their own.
bool holdsRepeatedBlocks(const ModuleTree& tree, const Module& module)
{
    std::map<std::string_view, std::size_t> counts;
    std::size_t most = 0;
    for (const std::size_t index : module.children) {
        if (const Module& child = tree.modules()[index]; !child.children.empty())
            most = std::max(most, ++counts[child.type]);
    }
    return most >= 2 && 2 * most > module.children.size();
}

} // namespace

ModelFlow::ModelFlow(std::shared_ptr<const ModuleTree> tree)
    : m_tree(std::move(tree)), m_program(std::make_shared<const Program>()), m_modules(m_tree->modules().size())
{
    findContainers();
}

ModelFlow::ModelFlow(std::shared_ptr<const Graph> graph)
    : m_tree(graph->tree), m_graph(std::move(graph)),
      m_program(std::make_shared<const Program>(Program::link(*m_graph, 0, {}, false))),
      m_modules(m_tree->modules().size()), m_slots(m_program->slots.size())
{
    findCalls();
    followValues();
    findContainers();
}

ModelFlow ModelFlow::load(const std::filesystem::path& file, const ModuleTree& tree, const Progress& progress)
{
    auto graph = std::make_shared<const Graph>(Graph::load(file, progress));
    if (!std::ranges::equal(graph->tree->modules(), tree.modules(), {}, &Module::path, &Module::path) ||
        graph->tree->tensors().size() != tree.tensors().size())
        throw badInput("{} has changed since it was opened. Open it again.", file.string());
    return ModelFlow(std::move(graph));
}

void ModelFlow::findCalls()
{
    std::vector<std::size_t> entries;
    for (std::size_t index = 0; index < m_program->steps.size(); ++index) {
        const Step& step = m_program->steps[index];
        ModuleFacts& module = m_modules[step.module];
        if (step.operation) {
            module.ownOperations += step.operation->guard ? 0 : 1;
        } else if (step.kind == Step::Kind::Enter) {
            entries.push_back(index);
            m_modules[step.caller].callsOthers = true;
            module.calls.push_back({index});
        } else {
            m_exits[entries.back()] = index;
            std::ranges::lower_bound(module.calls, entries.back(), {}, &CallSteps::entry)->exit = index;
            entries.pop_back();
        }
    }
}

void ModelFlow::followValues()
{
    for (std::size_t slot = 0; slot < m_slots.size(); ++slot) {
        m_slots[slot].first = slot;
        if (const BatchInput* input = inputIn(slot))
            m_slots[slot].isFloating = isPlanDType(input->data.dtype);
    }
    for (std::size_t index = 0; index < m_program->steps.size(); ++index) {
        const Step& step = m_program->steps[index];
        for (std::size_t i = 0; i < step.results.size(); ++i) {
            SlotFacts& result = m_slots[step.results[i]];
            if (step.operation)
                result.isFloating = isPlanDType(step.operation->tracedDType.value_or(DType::Fp32));
            else
                result = m_slots[step.operands[i]];
            result.maker = index;
        }
    }

    for (const std::size_t output : m_program->outputs)
        m_slots[output].isRead = true;
    if (m_program->loss)
        m_slots[*m_program->loss].isRead = true;
    for (auto step = m_program->steps.rbegin(); step != m_program->steps.rend(); ++step) {
        for (std::size_t i = 0; i < step->operands.size(); ++i) {
            if (step->operation ? !step->operation->guard : m_slots[step->results[i]].isRead)
                m_slots[step->operands[i]].isRead = true;
        }
    }
}

void ModelFlow::findContainers()
{
    const std::vector<Module>& modules = m_tree->modules();
    for (std::size_t index = 1; index < modules.size(); ++index) {
        const Module& module = modules[index];
        const bool isList =
            !module.children.empty() && module.tensors.empty() &&
            std::ranges::all_of(module.children, [&](auto child) { return isNumbered(modules[child]); });
        // A list that is itself a block, or a short pipeline such as a convolution and its norm, keeps its own
        // node. With no trace, a list that is called cannot be told from one that is not.
        m_modules[index].isContainer = isList && m_modules[index].ownOperations == 0 &&
                                       ((hasTrace() && m_modules[index].calls.empty()) ||
                                        (!isNumbered(module) && holdsRepeatedBlocks(*m_tree, module)));
    }
}

const BatchInput* ModelFlow::inputIn(std::size_t slot) const
{
    const Slot& first = m_program->slots[firstSlotOf(slot)];
    return first.kind == Slot::Kind::Input ? &m_graph->batches[0].inputs[first.index] : nullptr;
}

bool ModelFlow::makesFloats(std::size_t step) const
{
    return std::ranges::any_of(m_program->steps[step].results, [&](std::size_t slot) { return isFloating(slot); });
}

bool ModelFlow::hasLevel(std::size_t module) const
{
    const ModuleFacts& facts = m_modules[module];
    if (module == ModuleTree::kRoot || facts.isContainer)
        return module == ModuleTree::kRoot;
    return hasTrace() ? facts.callsOthers || facts.ownOperations > facts.calls.size()
                      : !m_tree->modules()[module].children.empty();
}

std::optional<std::size_t> ModelFlow::callAround(std::size_t module, std::size_t step) const
{
    const std::vector<CallSteps>& calls = callsOf(module);
    for (std::size_t call = calls.size(); call-- > 0;) {
        if (calls[call].holds(step))
            return call;
    }
    return std::nullopt;
}

std::size_t ModelFlow::levelAbove(std::size_t module, std::optional<std::size_t> step) const
{
    if (hasTrace())
        module = m_tree->modules()[module].identity;
    do {
        // The outermost call counts, since the inner ones of a module that calls itself lead no higher.
        const std::vector<CallSteps>& calls = callsOf(module);
        const auto around = std::ranges::find_if(calls, [&](CallSteps call) { return step && call.holds(*step); });
        module = calls.empty() ? m_tree->modules()[module].parent
                               : m_program->steps[(around == calls.end() ? calls.front() : *around).entry].caller;
    } while (!hasLevel(module));
    return module;
}

std::vector<std::size_t> ModelFlow::levelsDownTo(std::size_t level) const
{
    std::vector levels{level};
    while (levels.back() != ModuleTree::kRoot)
        levels.push_back(levelAbove(levels.back()));
    std::ranges::reverse(levels);
    return levels;
}

std::size_t ModelFlow::mainLevel() const
{
    const std::vector<Module>& modules = m_tree->modules();
    std::vector<std::size_t> sizes(modules.size(), 1);
    for (std::size_t index = modules.size(); index-- > 1;)
        sizes[modules[index].parent] += sizes[index];
    constexpr double kNearlyAll = 0.9;
    std::size_t level = ModuleTree::kRoot;
    for (std::size_t index = 1; index < modules.size(); ++index) {
        if (modules[index].parent == level && hasLevel(index) &&
            static_cast<double>(sizes[index]) >= kNearlyAll * static_cast<double>(modules.size()))
            level = index;
    }
    return level;
}

std::string ModelFlow::statementAt(std::size_t index) const
{
    const Step& step = m_program->steps[index];
    return fmt::format("{}  {}", step.source.substr(step.source.rfind('/') + 1),
                       step.operation->site ? firstLineOf(step.operation->site->text) : std::string_view());
}

std::string_view ModelFlow::operatorAt(std::size_t step) const
{
    std::string_view name = m_program->steps[step].operatorName();
    name.remove_prefix(name.find('.') + 1);
    name = name.substr(0, name.find('.'));
    return name.size() > 4 && name.starts_with("__") && name.ends_with("__") ? name.substr(2, name.size() - 4) : name;
}

} // namespace halfwise
