#include "core/training/Origins.h"

namespace halfwise {
namespace {

/// By slot: the earliest step of the chain that carries inf or NaN to it.
std::vector<std::optional<std::size_t>> originsOfNonFiniteValues(const MeasuredPass& pass)
{
    const Program& program = pass.program;
    std::vector<std::optional<std::size_t>> origins(program.slots.size());
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        const Statistics& results = pass.steps[index].results;
        // The latest cause wins, since an early infinity is more often a mask.
        std::optional<std::size_t> inherited;
        for (const std::size_t operand : step.operands)
            inherited = std::max(inherited, origins[operand]);
        const bool isClean = results.count > 0 && results.allFinite();
        for (std::size_t i = 0; i < step.results.size(); ++i) {
            const std::optional<std::size_t> earlier = step.operation ? inherited : origins[step.operands[i]];
            origins[step.results[i]] = isClean && step.operation        ? std::nullopt
                                       : earlier || results.allFinite() ? earlier
                                                                        : index;
        }
    }
    return origins;
}

} // namespace

std::vector<std::size_t> modulesByStep(const Program& program)
{
    std::vector<std::size_t> makers(program.slots.size(), ModuleTree::kRoot);
    std::vector<std::size_t> modules;
    for (const Step& step : program.steps) {
        std::size_t module = step.module;
        for (std::size_t i = 0; step.call == 0 && module == ModuleTree::kRoot && i < step.operands.size(); ++i)
            module = makers[step.operands[i]];
        for (std::size_t i = 0; i < step.results.size(); ++i)
            makers[step.results[i]] = step.operation ? module : makers[step.operands[i]];
        modules.push_back(module);
    }
    modules.push_back(program.loss ? makers[*program.loss] : ModuleTree::kRoot);
    return modules;
}

Use nextUse(const Program& program, std::size_t slot)
{
    Use use{program.steps.size() - 1, false};
    while (true) {
        std::vector<std::pair<std::size_t, std::size_t>> users; // steps, and which of their operands it is
        for (std::size_t index = 0; index < program.steps.size(); ++index) {
            for (std::size_t i = 0; i < program.steps[index].operands.size(); ++i) {
                if (program.steps[index].operands[i] == slot)
                    users.emplace_back(index, i);
            }
        }
        if (users.empty())
            return use;
        use = {users[0].first, users.size() > 1};
        if (use.isFork || program.steps[use.step].operation)
            return use;
        slot = program.steps[use.step].results[users[0].second];
    }
}

std::optional<std::size_t> originOfNonFiniteLoss(const MeasuredPass& pass)
{
    return pass.program.loss ? originsOfNonFiniteValues(pass)[*pass.program.loss] : std::nullopt;
}

std::optional<std::size_t> overflowReaching(const MeasuredPass& pass, std::size_t step)
{
    if (step >= pass.program.steps.size())
        return std::nullopt;
    const std::vector<std::optional<std::size_t>> origins = originsOfNonFiniteValues(pass);
    for (const auto* slots : {&pass.program.steps[step].operands, &pass.program.steps[step].results}) {
        for (const std::size_t slot : *slots) {
            if (const std::optional<std::size_t> origin = origins[slot]; origin && pass.overflowsAt(*origin) > 0)
                return origin;
        }
    }
    return std::nullopt;
}

const GradientSite* originOfNonFiniteGradients(const Program& program, const BackwardMeasurement& sites)
{
    if (areGradientsFinite(sites))
        return nullptr;
    std::vector<std::vector<const GradientSite*>> byStep(program.steps.size() + 1);
    std::set<std::size_t> nonFiniteParameters;
    for (const GradientSite& site : sites) {
        byStep[site.step].push_back(&site);
        if (site.parameter && !site.isFinite())
            nonFiniteParameters.insert(*site.parameter);
    }
    // By slot: whether its gradient may hold inf or NaN that goes on to a parameter.
    std::vector<bool> leads;
    for (const Slot& slot : program.slots)
        leads.push_back(slot.kind == Slot::Kind::Weight && nonFiniteParameters.contains(slot.index));

    const GradientSite* origin = nullptr;
    for (std::size_t index = 0; index < byStep.size(); ++index) {
        const Step* step = index < program.steps.size() ? &program.steps[index] : nullptr;
        const bool isOnChain = step ? std::ranges::any_of(step->operands, [&](std::size_t slot) { return leads[slot]; })
                                    : program.loss && leads[*program.loss];
        std::optional<bool> getsNonFinite;               // unknown for a step that only moves values
        for (const GradientSite* site : byStep[index]) { // those that come in are the last
            if (site->isIncoming)
                getsNonFinite = getsNonFinite.value_or(false) || !site->isFinite();
            if (!site->isFinite() && (isOnChain || site->parameter))
                origin = site;
        }
        for (std::size_t i = 0; step && i < step->results.size(); ++i)
            leads[step->results[i]] =
                step->operation ? isOnChain && getsNonFinite.value_or(true) : leads[step->operands[i]];
    }
    return origin;
}

} // namespace halfwise
