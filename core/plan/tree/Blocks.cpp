#include "core/plan/tree/Blocks.h"

#include "core/base/Glob.h"
#include "core/base/Text.h"
#include "core/plan/Plan.h"
#include "core/plan/tree/NameGroups.h"

#include <algorithm>
#include <utility>

namespace halfwise {
namespace {

/// The most names for which `groupNames` is quick.
constexpr std::size_t kManyNames = 200;

/// Returns the name without the number at its end.
std::string_view stemOf(std::string_view name)
{
    return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

/// Returns whether a module is a repeated block: "3", "block_3" and a "layer3" of numbered blocks are, and "bn3" is
/// not. A numbered leaf, such as the second Linear of an MLP, is a block only if it lies in no other block.
bool isBlock(const ModuleTree& tree, const Module& module, bool liesInBlock)
{
    const std::string_view stem = stemOf(lastPart(module.path));
    if (stem == lastPart(module.path))
        return false;
    if (module.children.empty())
        return stem.empty() && !liesInBlock;
    return stem.empty() || stem.ends_with('_') || stemOf(lastPart(tree.modules()[module.children[0]].path)).empty();
}

/// Sets `skeleton` to the name with a null character in place of each number.
void makeSkeleton(const std::string& name, std::string& skeleton)
{
    skeleton.resize(name.size());
    std::size_t length = 0;
    bool followsDigit = false;
    for (const char c : name) {
        const bool isDigit = c >= '0' && c <= '9';
        if (!isDigit || !followsDigit)
            skeleton[length++] = isDigit ? '\0' : c;
        followsDigit = isDigit;
    }
    skeleton.resize(length);
}

/// Takes a number, or all before the next one, off the front.
std::string_view takeRun(std::string_view& text)
{
    const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
    const auto ends = [&](char c) { return isDigit(c) != isDigit(text[0]); };
    const std::string_view run(text.begin(), std::find_if(text.begin(), text.end(), ends));
    text.remove_prefix(run.size());
    return run;
}

/// Returns a glob for names that differ only in numbers, with a star for each number in which they differ.
std::string starredMatch(const std::vector<const std::string*>& names)
{
    std::vector<std::string_view> runs;
    for (std::string_view rest = *names[0]; !rest.empty();)
        runs.push_back(takeRun(rest));
    for (const std::string* name : names) {
        std::string_view rest = *name;
        for (std::string_view& run : runs)
            run = !rest.empty() && takeRun(rest) == run ? run : std::string_view();
    }
    std::string match;
    for (const std::string_view run : runs)
        match += run.empty() ? "*" : literalMatch(run);
    return match;
}

std::vector<const std::string*> namesOutside(const ModuleTree& tree, const std::vector<std::size_t>& modules,
                                             const std::vector<std::size_t>& tensors)
{
    std::vector<bool> hasModule(tree.modules().size());
    std::vector<bool> hasTensor(tree.tensors().size());
    for (const std::size_t module : modules)
        hasModule[module] = true;
    for (const std::size_t tensor : tensors)
        hasTensor[tensor] = true;
    std::vector<const std::string*> names;
    for (std::size_t module = 0; module < hasModule.size(); ++module) {
        hasModule[module] = hasModule[module] || hasModule[tree.modules()[module].parent];
        if (!hasModule[module])
            names.push_back(&tree.modules()[module].path);
    }
    for (std::size_t tensor = 0; tensor < hasTensor.size(); ++tensor) {
        if (!hasTensor[tensor] && !hasModule[tree.ownerOf(tensor)] && tree.isConvertible(tensor))
            names.push_back(&tree.tensors()[tensor].name);
    }
    return names;
}

/// Returns how many tensors a glob reaches in a subtree, or else how many modules, without those beneath a match.
std::size_t countReached(const ModuleTree& tree, const Glob& glob, bool areTensors,
                         std::size_t index = ModuleTree::kRoot)
{
    const Module& module = tree.modules()[index];
    if (!areTensors && index != ModuleTree::kRoot && glob.accepts(module.path))
        return 1;
    std::size_t count = 0;
    for (std::size_t place = 0; areTensors && place < module.tensors.size(); ++place)
        count += glob.accepts(tree.tensors()[module.tensors[place]].name) ? 1 : 0;
    for (const std::size_t child : module.children)
        count += countReached(tree, glob, areTensors, child);
    return count;
}

/// The most names that are listed one by one, with no search for a glob.
constexpr std::size_t kFewNames = 2;

/// Returns a few globs that match `all`, and none of `others`.
std::vector<std::string> globsFor(const std::vector<const std::string*>& all,
                                  const std::vector<const std::string*>& others)
{
    std::vector<std::vector<const std::string*>> groups;
    for (const std::vector<std::size_t>& members : groupByNumberedName(all))
        std::ranges::transform(members, std::back_inserter(groups.emplace_back()), [&](auto at) { return all[at]; });

    // Each pattern costs a look at every name, here and whenever the plan is resolved.
    constexpr std::size_t kMostPatterns = 64;
    std::vector<std::string> matches;
    std::size_t patterns = 0;
    for (const std::vector<const std::string*>& group : groups) {
        const bool mayShorten = group.size() > kFewNames && ++patterns <= kMostPatterns;
        if (const Glob starred(mayShorten ? starredMatch(group) : "");
            mayShorten &&
            std::none_of(others.begin(), others.end(), [&](auto name) { return starred.accepts(*name); })) {
            matches.push_back(starred.pattern());
            continue;
        }
        std::vector<std::string> names;
        for (const std::string* name : group)
            names.push_back(*name);
        if (mayShorten && names.size() <= kManyNames)
            names = groupNames(names);
        else
            std::transform(names.begin(), names.end(), names.begin(), literalMatch);
        matches.insert(matches.end(), names.begin(), names.end());
    }
    return matches;
}

} // namespace

std::vector<std::size_t> modulesAboveBlocks(const ModuleTree& tree)
{
    std::vector<std::size_t> above;
    const auto holdsBlocks = [&](const auto& self, std::size_t module) -> bool {
        bool holds = false;
        for (const std::size_t child : tree.modules()[module].children)
            holds = isBlock(tree, tree.modules()[child], false) || self(self, child) || holds;
        if (holds)
            above.push_back(module);
        return holds;
    };
    holdsBlocks(holdsBlocks, ModuleTree::kRoot);
    std::ranges::sort(above);
    return above;
}

std::vector<std::vector<std::size_t>> groupByNumberedName(const std::vector<const std::string*>& names)
{
    std::vector<std::vector<std::size_t>> groups;
    std::unordered_map<std::string, std::size_t> groupOf;
    std::string skeleton;
    for (std::size_t index = 0; index < names.size(); ++index) {
        makeSkeleton(*names[index], skeleton);
        const auto [known, isNew] = groupOf.try_emplace(skeleton, groups.size());
        (isNew ? groups.emplace_back() : groups[known->second]).push_back(index);
    }
    return groups;
}

std::string describeNumberedNames(const ModuleTree& tree, const std::vector<const std::string*>& names, bool areTensors)
{
    if (names.size() == 1)
        return *names[0];
    std::string starred = starredMatch(names);
    const std::size_t reached = countReached(tree, Glob(starred), areTensors);
    if (reached <= names.size())
        return starred;
    if (names.size() <= kManyNames) {
        std::vector<std::string> copies;
        for (const std::string* name : names)
            copies.push_back(*name);
        if (const std::vector<std::string> globs = groupNames(copies); globs.size() == 1)
            return globs[0];
    }
    return starred + " (" + formatCount(names.size()) + " of " + formatCount(reached) + ')';
}

std::string describeTensors(const ModuleTree& tree, const std::vector<const std::string*>& names, std::size_t most)
{
    std::vector<std::string> parts;
    std::size_t left = names.size();
    for (const std::vector<std::size_t>& group : groupByNumberedName(names)) {
        if (parts.size() == most)
            break;
        std::vector<const std::string*> alike;
        std::ranges::transform(group, std::back_inserter(alike), [&](std::size_t index) { return names[index]; });
        parts.push_back(printable(describeNumberedNames(tree, alike, true)));
        left -= group.size();
    }
    if (left > 0)
        parts.push_back(formatCount(left) + " more");
    return listing(parts, parts.size());
}

std::vector<std::size_t> inEveryBlock(const ModuleTree& tree, std::size_t module)
{
    std::vector<const Module*> way;
    for (; module != ModuleTree::kRoot; module = tree.modules()[module].parent)
        way.insert(way.begin(), &tree.modules()[module]);
    std::vector<std::size_t> found{ModuleTree::kRoot};
    bool liesInBlock = false;
    for (const Module* step : way) {
        const bool repeats = isBlock(tree, *step, liesInBlock);
        const std::string_view wanted = lastPart(step->path);
        liesInBlock = liesInBlock || repeats;
        for (const std::size_t parent : std::exchange(found, {})) {
            for (const std::size_t child : tree.modules()[parent].children) {
                const std::string_view name = lastPart(tree.modules()[child].path);
                if (name == wanted ||
                    (repeats && stemOf(name) == stemOf(wanted) && tree.modules()[child].type == step->type))
                    found.push_back(child);
            }
        }
    }
    return found;
}

std::vector<std::string> fewMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules,
                                    const std::vector<std::size_t>& tensors)
{
    if (std::find(modules.begin(), modules.end(), ModuleTree::kRoot) != modules.end())
        return {"*"};
    std::vector<const std::string*> all;
    for (const std::size_t module : modules)
        all.push_back(&tree.modules()[module].path);
    for (const std::size_t tensor : tensors)
        all.push_back(&tree.tensors()[tensor].name);
    return globsFor(all,
                    all.size() > kFewNames ? namesOutside(tree, modules, tensors) : std::vector<const std::string*>());
}

std::vector<std::string> fewOwnMatches(const ModuleTree& tree, const std::vector<std::size_t>& modules)
{
    std::vector<bool> isWanted(tree.modules().size());
    for (const std::size_t module : modules)
        isWanted[module] = true;
    std::vector<const std::string*> wanted, others;
    for (std::size_t module = 0; module < isWanted.size() && !modules.empty(); ++module)
        (isWanted[module] ? wanted : others).push_back(&tree.modules()[module].path);
    std::vector<std::string> matches = globsFor(wanted, others);
    for (std::string& match : matches)
        match.insert(0, "own:");
    return matches;
}

} // namespace halfwise
