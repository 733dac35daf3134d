#include "core/graph/Carriers.h"

namespace halfwise {

Carriers carriersOf(const Program& program, std::vector<std::size_t> starts,
                    const std::function<bool(std::size_t)>& makesOutOfRange)
{
    std::vector<bool> isOutOfRange(program.slots.size());
    std::vector<std::vector<std::size_t>> stepsAt(program.slots.size());
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        for (std::size_t i = 0; i < step.results.size(); ++i)
            isOutOfRange[step.results[i]] = step.operation ? makesOutOfRange(index) : isOutOfRange[step.operands[i]];
        for (const auto* slots : {&step.operands, &step.results}) {
            for (const std::size_t slot : *slots)
                stepsAt[slot].push_back(index);
        }
    }

    Carriers found{{}, std::vector<bool>(program.slots.size())};
    for (std::vector<std::size_t> open = std::move(starts); !open.empty();) {
        const Step& step = program.steps[open.back()];
        found.steps.insert(open.back());
        open.pop_back();
        for (const auto* slots : {&step.operands, &step.results}) {
            for (const std::size_t slot : *slots) {
                if (!isOutOfRange[slot] || found.slots[slot])
                    continue;
                found.slots[slot] = true;
                open.insert(open.end(), stepsAt[slot].begin(), stepsAt[slot].end());
            }
        }
    }
    return found;
}

} // namespace halfwise
