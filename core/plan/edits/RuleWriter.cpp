#include "core/plan/edits/RuleWriter.h"

#include "core/base/Text.h"
#include "core/plan/tree/NameGroups.h"

#include <algorithm>
#include <set>
#include <utility>

namespace halfwise {
namespace {

constexpr std::string_view kDigits = "0123456789";

/// The path with a star for each of its first `count` numbers.
std::string withStars(const std::string& path, std::size_t count)
{
    std::string glob = literalMatch(path);
    for (std::size_t at = 0; count-- > 0 && (at = glob.find_first_of(kDigits, at)) != std::string::npos;)
        glob.replace(at, glob.find_first_not_of(kDigits, at) - at, "*");
    return glob;
}

std::vector<std::string> patternsIn(const ModuleTree& tree)
{
    std::set<std::string> types;
    std::set<std::string> globs;
    for (const Module& module : tree.modules()) {
        if (!module.type.empty())
            types.insert("type:" + literalMatch(module.type));
        if (module.path.find_first_of(kDigits) == std::string::npos)
            continue;
        for (const std::string& glob : {"*." + literalMatch(lastPart(module.path)), withStars(module.path, 1),
                                        withStars(module.path, module.path.size())}) {
            globs.insert(glob);
            if (!module.children.empty())
                globs.insert("own:" + glob);
        }
    }
    std::vector<std::string> patterns(types.begin(), types.end());
    patterns.insert(patterns.end(), globs.begin(), globs.end());
    std::stable_sort(patterns.begin() + std::ssize(types), patterns.end(),
                     [](const std::string& a, const std::string& b) { return a.size() < b.size(); });
    return patterns;
}

/// Names that wait to be written, by dtype and by the prefix of their rule. Their order does not matter.
using Names = std::map<std::pair<DType, std::string>, std::vector<std::string>>;

void flush(Names& names, std::vector<Rule>& rules)
{
    for (const auto& [kind, members] : std::exchange(names, {})) {
        for (const std::string& glob : groupNames(members))
            rules.push_back({kind.second + glob, kind.first});
    }
}

} // namespace

RuleWriter::RuleWriter(const ModuleTree& tree) : m_tree(tree)
{
    std::vector<std::string> matches;
    for (std::size_t module = 1; module < tree.modules().size(); ++module) {
        if (!tree.modules()[module].children.empty())
            m_groupMatches.push_back({matches.emplace_back(literalMatch(tree.modules()[module].path)), {}, module});
    }
    for (const std::string& pattern : patternsIn(tree))
        m_groupMatches.push_back({matches.emplace_back(pattern)});

    std::vector<Reach> reaches = reachesOf(matches, tree);
    for (std::size_t index = 0; index < reaches.size(); ++index) {
        Reach& reach = reaches[index];
        const auto staysWithOwner = [&](std::size_t tensor) {
            return std::binary_search(reach.modules.begin(), reach.modules.end(),
                                      tree.modules()[tree.ownerOf(tensor)].identity);
        };
        if (std::all_of(reach.tensors.begin(), reach.tensors.end(), staysWithOwner))
            m_groupMatches[index].modules = std::move(reach.modules);
    }
}

std::vector<Rule> RuleWriter::write(const Wanted& wanted, DType preferred) const
{
    std::vector<DType> bases{preferred};
    std::copy_if(kPlanDTypes.begin(), kPlanDTypes.end(), std::back_inserter(bases), [&](DType base) {
        return base != preferred &&
               std::find(wanted.modules.begin(), wanted.modules.end(), base) != wanted.modules.end();
    });
    // Names that differ in a digit join into one rule, so a group that spares many names may spare no rule.
    std::vector<Rule> shortest;
    for (const DType base : bases) {
        for (const std::size_t groupRules : {0, 1, 2, 3, 4, 6, 9, 30}) {
            if (std::vector<Rule> rules = writeFrom(base, groupRules, wanted);
                shortest.empty() || rules.size() < shortest.size())
                shortest = std::move(rules);
        }
    }
    return shortest;
}

std::optional<std::pair<const RuleWriter::GroupMatch*, DType>> RuleWriter::bestGroupMatch(const std::vector<DType>& now,
                                                                                          const Wanted& wanted) const
{
    std::optional<std::pair<const GroupMatch*, DType>> best;
    std::ptrdiff_t most = 1;
    for (const GroupMatch& group : m_groupMatches) {
        PerPlanDType<std::ptrdiff_t> wanting{};
        std::ptrdiff_t right = 0;
        for (const std::size_t module : group.modules) {
            if (const std::optional<DType> dtype = wanted.modules[module]) {
                ++wanting[*dtype];
                right += now[module] == *dtype ? 1 : 0;
            }
        }
        const DType commonest = std::ranges::max(kPlanDTypes, {}, [&](DType dtype) { return wanting[dtype]; });
        // What a rule puts wrong takes further rules, which the reader has to weigh against it.
        const std::ptrdiff_t madeWrong =
            std::count_if(group.modules.begin(), group.modules.end(), [&](std::size_t module) {
                return wanted.modules[module] == now[module] && now[module] != commonest;
            });
        if (const std::ptrdiff_t gain = wanting[commonest] - right - madeWrong; gain > most) {
            most = gain;
            best = {&group, commonest};
        }
    }
    return best;
}

std::vector<Rule> RuleWriter::writeFrom(DType base, std::size_t groupRules, const Wanted& wanted) const
{
    const std::vector<Module>& modules = m_tree.modules();
    std::vector<Rule> rules{{"*", base}};
    std::vector<DType> now(modules.size(), base);
    Names names;
    while (const auto best = groupRules-- > 0 ? bestGroupMatch(now, wanted) : std::nullopt) {
        const auto [group, dtype] = *best;
        if (!group->subtree || !names.contains({dtype, ""}))
            flush(names, rules);
        if (group->subtree)
            names[{dtype, ""}].push_back(modules[*group->subtree].path);
        else
            rules.push_back({group->match, dtype});
        for (const std::size_t module : group->modules)
            now[module] = dtype;
    }
    flush(names, rules);

    for (std::size_t index = 0; index < modules.size(); ++index) {
        const Module& module = modules[index];
        const bool isLeaf = module.children.empty() && index != ModuleTree::kRoot;
        if (module.identity == index && wanted.modules[index].value_or(now[index]) != now[index])
            names[{*wanted.modules[index], isLeaf ? "" : "own:"}].push_back(module.path);
    }
    flush(names, rules);

    const Resolution resolution = resolve({rules}, m_tree);
    for (std::size_t tensor = 0; tensor < wanted.tensors.size(); ++tensor) {
        if (wanted.tensors[tensor].value_or(resolution.tensors[tensor]) != resolution.tensors[tensor])
            names[{*wanted.tensors[tensor], ""}].push_back(m_tree.tensors()[tensor].name);
    }
    flush(names, rules);
    return rules;
}

} // namespace halfwise
