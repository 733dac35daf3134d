#include "core/plan/edits/FixDescription.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/plan/Totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace halfwise {
namespace {

/// Describes a few matches by their names, and more by the number of modules that differ between the two lists.
template <class State>
std::string subjectOfFix(const std::vector<std::string>& matches, const std::vector<State>& before,
                         const std::vector<State>& after)
{
    const std::uint64_t moved = std::inner_product(before.begin(), before.end(), after.begin(), std::uint64_t{0},
                                                   std::plus(), std::not_equal_to());
    if (moved > 0 && (matches.size() > 2 || matches.back().find('[') != std::string::npos))
        return formatCount(moved, "module", "modules");
    std::string what;
    for (const std::string& match : matches) {
        const std::string name = match.starts_with("input:") ? "the input " + match.substr(6)
                                                             : match.substr(match.starts_with("own:") ? 4 : 0);
        what += (what.empty() ? "" : " and ") + (name == "*" ? "everything" : moduleLabel(name));
    }
    return what;
}

std::vector<Precision> precisionsByModule(const ModuleTree& tree, const Resolution& resolution)
{
    std::vector<Precision> precisions;
    precisions.reserve(tree.modules().size());
    for (std::size_t module = 0; module < tree.modules().size(); ++module)
        precisions.push_back(resolution.precisionOf(tree, module));
    return precisions;
}

std::string describeChanges(const Fix& fix, const ModuleTree& tree, const Plan& plan)
{
    const Resolution before = resolve(plan, tree);
    const Resolution after = resolve(withFix(plan, fix), tree);
    std::string line;
    if (!fix.noAutocast.empty())
        line += fmt::format("take {} out of autocast{}",
                            subjectOfFix(fix.noAutocast, before.withoutAutocast, after.withoutAutocast),
                            fix.rules.empty() ? "" : ", and ");
    if (!fix.rules.empty()) {
        std::vector<std::string> matches(fix.rules.size());
        std::ranges::transform(fix.rules, matches.begin(), &Rule::match);
        std::vector<std::string> targets;
        for (const Rule& rule : fix.rules) {
            if (targets.empty() || (rule.precision.format() && std::ranges::count(targets, rule.precision.name()) == 0))
                targets.push_back(rule.precision.name());
        }
        line += fmt::format("move {} to {}",
                            subjectOfFix(matches, precisionsByModule(tree, before), precisionsByModule(tree, after)),
                            listing(targets, 3));
    }
    const std::uint64_t earlier = sumOfAll(tree, before).allBytes();
    const std::uint64_t bytes = sumOfAll(tree, after).allBytes();
    return line + (bytes > earlier ? ", which adds " + formatBytes(bytes - earlier) : "") + '.';
}

} // namespace

std::string describeFix(const Fix& fix, const ModuleTree& tree, const Plan& plan)
{
    try {
        return describeChanges(fix, tree, plan);
    } catch (const Error&) { // a record's plan may name inputs or tensors that its tree lacks
        return fmt::format("add {}.", formatCount(fix.rules.size() + fix.noAutocast.size(), "rule", "rules"));
    }
}

} // namespace halfwise
