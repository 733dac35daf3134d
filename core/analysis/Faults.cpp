#include "core/analysis/Faults.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

enum class Damage { None, Infinite, NotANumber };

std::vector<Damage> damageBySlot(const Program& program, const PassMeasurement& measured)
{
    std::vector<Damage> damage(program.slots.size());
    for (std::size_t index = 0; index < measured.size(); ++index) {
        const Step& step = program.steps[index];
        const Statistics& results = measured[index].results;
        const Damage own = results.nans > 0         ? Damage::NotANumber
                           : results.infinities > 0 ? Damage::Infinite
                                                    : Damage::None;
        // A boundary's casts are scanned together, and none of them makes NaN.
        for (std::size_t i = 0; i < step.results.size(); ++i)
            damage[step.results[i]] =
                step.operation ? own : std::max(damage[step.operands[i]], std::min(own, Damage::Infinite));
    }
    return damage;
}

Fault faultAt(const Program& program, std::size_t index, std::string reason)
{
    const Step& step = program.steps[index];
    Fault fault{index, step.kind == Step::Kind::Leave ? step.caller : step.module, std::move(reason), !step.operation};
    if (!step.operation || !step.isInModelsOwnCode())
        return fault;
    fault.line = fmt::format("{} {}", step.source, step.operatorName());
    for (const Step& other : program.steps) {
        if (other.source == step.source && other.operatorName() == step.operatorName())
            fault.peers.insert(other.module);
    }
    return fault;
}

} // namespace

std::vector<Fault> faultsIn(const Program& program, const PassMeasurement& measured,
                            const std::vector<std::size_t>& spoilt)
{
    const std::vector<Damage> damage = damageBySlot(program, measured);
    std::vector<bool> followed(damage.size());
    for (const std::size_t slot : spoilt)
        followed[slot] = true;

    std::vector<Fault> faults;
    for (std::size_t index = measured.size(); index-- > 0;) {
        const Step& step = program.steps[index];
        const std::string_view dtype = dtypeName(measured[index].dtype);
        if (measured[index].guardFailed)
            faults.push_back(faultAt(program, index, "the code took another branch than in the reference"));
        for (std::size_t i = 0; i < step.results.size(); ++i) {
            if (!followed[step.results[i]])
                continue;
            const std::vector<std::size_t> sources = step.operation ? step.operands : std::vector{step.operands[i]};
            Damage inherited = Damage::None;
            for (const std::size_t source : sources)
                inherited = std::max(inherited, damage[source]);
            for (const std::size_t source : sources)
                followed[source] = followed[source] || (inherited != Damage::None && damage[source] == inherited);
            if (const Damage own = damage[step.results[i]]; own > inherited) {
                Fault& fault = faults.emplace_back(
                    faultAt(program, index,
                            fmt::format("{} made {} in {}", step.operation ? step.operatorName() : "a cast",
                                        own == Damage::Infinite ? "infinity" : "NaN", dtype)));
                fault.isSequel = inherited != Damage::None;
            }
        }
    }
    std::reverse(faults.begin(), faults.end());
    return faults;
}

} // namespace halfwise
