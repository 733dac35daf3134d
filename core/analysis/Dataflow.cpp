#include "core/analysis/Dataflow.h"

#include <algorithm>

namespace halfwise {

Dependents dependentsOf(const Program& program, const std::vector<std::size_t>& storages, std::size_t slot,
                        const std::function<bool(std::size_t)>& passesOn)
{
    Dependents found{std::vector<bool>(program.slots.size())};
    std::vector<bool> written(program.slots.size()); // by storage
    const auto depends = [&](std::size_t other) { return found.slots[other] || written[storages[other]]; };
    found.slots[slot] = true;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        for (std::size_t i = 0; !step.operation && i < step.results.size(); ++i)
            found.slots[step.results[i]] = found.slots[step.results[i]] || depends(step.operands[i]);
        if (std::ranges::count(step.results, slot) > 0) // such as a copy of floats into a view of integers
            written[storages[slot]] = written[storages[slot]] || (step.operation && storages[slot] != slot);
        if (!step.operation || std::ranges::none_of(step.operands, depends))
            continue;
        found.readers.insert(index);
        if (passesOn && !passesOn(index))
            continue;
        for (const std::size_t result : step.results) {
            const auto isOtherMemory = [&](std::size_t operand) {
                return depends(operand) && storages[operand] != storages[result];
            };
            found.slots[result] = true;
            written[storages[result]] = written[storages[result]] || std::ranges::any_of(step.operands, isOtherMemory);
        }
    }
    for (const std::size_t output : program.outputs)
        found.slots[output] = depends(output);
    return found;
}

std::set<std::size_t> modulesLeadingTo(const Program& program, std::size_t step,
                                       const std::function<bool(const Step&, std::size_t)>& follows)
{
    std::set<std::size_t> modules;
    std::vector<bool> wanted(program.slots.size());
    for (std::size_t index = step + 1; index-- > 0;) {
        const Step& earlier = program.steps[index];
        for (std::size_t i = 0; i < earlier.results.size(); ++i) {
            if (index != step && !wanted[earlier.results[i]])
                continue;
            modules.insert({earlier.module, earlier.kind == Step::Kind::Leave ? earlier.caller : earlier.module});
            for (const std::size_t operand : earlier.operation ? earlier.operands : std::vector{earlier.operands[i]})
                wanted[operand] = wanted[operand] || follows(earlier, operand);
        }
    }
    return modules;
}

std::set<std::size_t> modulesBehindChoice(const Program& program, const ModuleTree& tree, std::size_t step)
{
    const auto isMatrix = [&](std::size_t operand) {
        const Slot& slot = program.slots[operand];
        return slot.kind == Slot::Kind::Weight && tree.tensors()[slot.index].data.shape.size() > 1;
    };
    return modulesLeadingTo(program, step, [&](const Step& earlier, std::size_t) {
        return std::ranges::none_of(earlier.operands, isMatrix);
    });
}

std::size_t slotBeforeBoundaries(const Program& program, std::size_t slot)
{
    for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
        for (std::size_t i = 0; !step->operation && i < step->results.size(); ++i)
            slot = step->results[i] == slot ? step->operands[i] : slot;
    }
    return slot;
}

} // namespace halfwise
