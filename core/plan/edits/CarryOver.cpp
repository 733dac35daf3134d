#include "core/plan/edits/CarryOver.h"

#include "core/plan/Resolution.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns the forms that a match may have in the full model, the likeliest first.
std::vector<std::string> readingsOf(const std::string& match, const ModuleTree& tree, const std::string& set)
{
    const bool hasKind = match.starts_with("own:") || match.starts_with("type:") || match.starts_with("input:");
    const std::string kind = match.substr(0, hasKind ? match.find(':') + 1 : 0);
    const std::string glob = match.substr(kind.size());
    const std::string setPrefix = literalMatch(set) + '.';
    std::string inner = glob + '.';
    const bool liesInSet = inner.starts_with(setPrefix);
    for (const std::string& wrapper :
         {setPrefix, std::string("_orig_mod."), std::string("module."), std::string("_orig_mod.")}) {
        if (inner.starts_with(wrapper))
            inner.erase(0, wrapper.size());
    }
    const std::string root = kind == "own:" ? "" : "*";
    const std::string unwrapped = kind + (inner.empty() ? root : inner.substr(0, inner.size() - 1));

    // The model may have a child with the name of the set.
    std::vector<std::string> readings = liesInSet ? std::vector{unwrapped, match} : std::vector{match, unwrapped};
    for (const std::size_t child : tree.modules()[ModuleTree::kRoot].children)
        readings.push_back((kind + literalMatch(tree.modules()[child].path)).append(".").append(glob));
    return readings;
}

} // namespace

Plan carriedOver(const Plan& plan, const ModuleTree& tree, std::vector<std::string>& lost, const std::string& set)
{
    const auto fitsRule = matchTester(tree);
    const auto fitsModule = [&](const std::string& match) {
        const std::vector<bool> reached = modulesMatching({match}, tree);
        return std::find(reached.begin(), reached.end(), true) != reached.end();
    };
    const auto refitted = [&](const std::string& match, const auto& fits) {
        const std::vector<std::string> readings = readingsOf(match, tree, set);
        const auto fitting = std::find_if(readings.begin(), readings.end(), std::cref(fits));
        if (fitting == readings.end())
            lost.push_back(match);
        return fitting == readings.end() ? std::nullopt : std::optional(*fitting);
    };
    Plan result;
    result.autocast = plan.autocast;
    result.rounding = plan.rounding;
    result.calibration = plan.calibration;
    result.lossScale = plan.lossScale;
    result.masterWeights = plan.masterWeights;
    for (const Rule& rule : plan.rules) {
        if (const std::optional<std::string> match = refitted(rule.match, fitsRule))
            result.rules.push_back({*match, rule.precision});
    }
    for (const std::string& pin : plan.pins) {
        if (const std::optional<std::string> match = refitted(pin, fitsRule))
            result.pins.push_back(*match);
    }
    for (const std::string& exception : plan.noAutocast) {
        if (const std::optional<std::string> match = refitted(exception, fitsModule))
            result.noAutocast.push_back(*match);
    }
    return result;
}

} // namespace halfwise
