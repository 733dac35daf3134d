#include "core/analysis/FailureSites.h"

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

FailureSite failureAt(const Program& program, std::size_t index, std::string reason)
{
    const Step& step = program.steps[index];
    FailureSite failure{index, step.kind == Step::Kind::Leave ? step.caller : step.module, std::move(reason),
                        !step.operation};
    if (!step.operation || !step.isInModelsOwnCode())
        return failure;
    failure.line = fmt::format("{} {}", step.source, step.operatorName());
    for (const Step& other : program.steps) {
        if (other.source == step.source && other.operatorName() == step.operatorName())
            failure.peers.insert(other.module);
    }
    return failure;
}

} // namespace

std::vector<FailureSite> findFailureSites(const Program& program, const PassMeasurement& measured,
                                          const std::vector<std::size_t>& nonFiniteSlots)
{
    const std::vector<Damage> damage = damageBySlot(program, measured);
    std::vector<bool> followed(damage.size());
    for (const std::size_t slot : nonFiniteSlots)
        followed[slot] = true;

    std::vector<FailureSite> failures;
    for (std::size_t index = measured.size(); index-- > 0;) {
        const Step& step = program.steps[index];
        const std::string_view dtype = dtypeName(measured[index].dtype);
        if (measured[index].guardFailed)
            failures.push_back(failureAt(program, index, "the code took another branch than in the reference"));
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
                FailureSite& failure = failures.emplace_back(
                    failureAt(program, index,
                              fmt::format("{} made {} in {}", step.operation ? step.operatorName() : "a cast",
                                          own == Damage::Infinite ? "infinity" : "NaN", dtype)));
                failure.followsInfinity = inherited != Damage::None;
            }
        }
    }
    std::reverse(failures.begin(), failures.end());
    return failures;
}

} // namespace halfwise
