#include "core/engine/training/BufferWrites.h"

namespace halfwise {
namespace {

/// Whether the operation is a norm in training mode that has the slot as a running statistic.
bool tracksStatisticIn(const Step& step, const std::vector<std::size_t>& bases, std::size_t slot)
{
    bool tracks = false;
    std::vector<ValueId> before;
    for (const auto& [name, argument] : step.operation->inputs) {
        if ((name == "training" || name == "use_input_stats") && argument.integer == 0)
            return false;
        if (name.starts_with("running_") && argument.kind == Argument::Kind::Value)
            tracks = tracks || bases[step.operands[before.size()]] == slot;
        argument.collectValues(before);
    }
    return tracks;
}

} // namespace

std::optional<std::size_t> assignedBuffer(const CompiledProgram& compiled, std::size_t step)
{
    const Step& place = compiled.program.steps[step];
    if (place.operatorName() != "aten.expand_as.default" || place.operands.size() != 2 || place.results.size() != 1 ||
        std::ranges::count(place.releases, place.results[0]) == 0)
        return std::nullopt;
    const Slot& target = compiled.program.slots[place.operands[1]];
    return target.kind == Slot::Kind::Weight ? std::optional(target.index) : std::nullopt;
}

bool repeatsAssignment(const CompiledProgram& compiled, std::size_t step)
{
    const std::vector<Step>& steps = compiled.program.steps;
    const std::vector<std::size_t>& operands = steps[step].operands;
    if (steps[step].operatorName() != "aten.copy_.default" || operands.size() != 2)
        return false;
    for (std::size_t earlier = 0; earlier < step; ++earlier) {
        if (assignedBuffer(compiled, earlier) && steps[earlier].operands == std::vector{operands[1], operands[0]})
            return true;
    }
    return false;
}

std::vector<std::size_t> stepsUpdating(const CompiledProgram& compiled, std::size_t slot)
{
    const Program& program = compiled.program;
    const std::vector<std::size_t> bases = storagesOf(compiled, true);
    const auto anyIn = [&](const std::vector<bool>& marks, const std::vector<std::size_t>& slots) {
        return std::ranges::any_of(slots, [&](std::size_t other) { return marks[bases[other]]; });
    };
    const auto markAll = [&](std::vector<bool>& marks, const std::vector<std::size_t>& slots) {
        for (const std::size_t other : slots)
            marks[bases[other]] = true;
    };

    std::vector<bool> derived(bases.size());
    derived[slot] = true;
    std::vector<std::size_t> readers;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        if (!compiled.instructions[index] || !anyIn(derived, step.operands))
            continue;
        readers.push_back(index);
        if (!tracksStatisticIn(step, bases, slot)) // such a norm's result comes from the batch alone
            markAll(derived, step.results);
    }

    std::vector<bool> needed(bases.size());
    needed[slot] = true;
    std::vector<std::size_t> steps;
    bool isChanged = false;
    for (auto index = readers.rbegin(); index != readers.rend(); ++index) {
        const Step& step = program.steps[*index];
        const Instruction& instruction = *compiled.instructions[*index];
        // A `_foreach` operator writes to a list of its operands, and has no result.
        const bool writesToIt =
            instruction.writes() && std::ranges::any_of(step.results.empty() ? step.operands : step.results,
                                                        [&](std::size_t other) { return bases[other] == slot; });
        const bool tracks = tracksStatisticIn(step, bases, slot);
        const bool stores = writesToIt || tracks || assignedBuffer(compiled, *index) == program.slots[slot].index;
        if (!stores && !anyIn(needed, step.results))
            continue;
        isChanged = isChanged || stores;
        steps.push_back(*index);
        if (!tracks)
            markAll(needed, step.operands);
    }
    return isChanged ? std::vector(steps.rbegin(), steps.rend()) : std::vector<std::size_t>();
}

} // namespace halfwise
