#include "core/analysis/fixes/ShortFix.h"

#include "core/base/Glob.h"
#include "core/base/Text.h"
#include "core/plan/tree/NameGroups.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kFewRules = 4;
/// The share of the model's values that one rule may widen beyond those that the edits ask for.
constexpr double kSpareShare = 0.0005;
/// The most comparisons of a pattern with a name, which take about a second.
constexpr std::size_t kMostComparisons = 5'000'000;

struct Cover {
    std::string match;
    std::vector<std::size_t> wanted; ///< The modules that the edits name, among those that the match reaches.
    std::size_t others = 0;          ///< The number of further modules that it changes.
};

/// Returns the globs, and each with a star between any of its beginnings and its last part.
std::set<std::string> starredForms(const std::vector<std::string>& globs)
{
    std::set<std::string> forms(globs.begin(), globs.end());
    for (const std::string& glob : globs) {
        std::string last(lastPart(glob));
        if (last.find_first_not_of("0123456789[]-") == std::string::npos)
            last = "[0-9]";
        for (std::string_view start = parentPath(parentPath(glob)); !start.empty(); start = parentPath(start)) {
            for (const char* star : {".*", ".*."})
                forms.insert(std::string(start).append(star).append(last));
        }
    }
    return forms;
}

/// Returns what a glob reaches, or nothing if moving all of that to `dtype` would cost bytes or undo a choice.
std::optional<Cover> coverOf(const Glob& glob, DType dtype, const std::set<std::string>& wanted, const ModuleTree& tree,
                             const Resolution& resolution, double spareValues)
{
    Cover cover;
    bool needsOwn = std::ranges::any_of(tree.tensors(), [&](const auto& tensor) { return glob.accepts(tensor.name); });
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        const Module& module = tree.modules()[index];
        if (!glob.accepts(module.path))
            continue;
        needsOwn = needsOwn || !module.children.empty() || index == ModuleTree::kRoot;
        if (wanted.contains(module.path)) {
            cover.wanted.push_back(index);
            continue;
        }
        if (dtype < resolution.dtypeOf(index) || resolution.precisionOf(tree, index).format())
            return std::nullopt;
        for (const std::size_t tensor : module.tensors) {
            spareValues -= static_cast<double>(tree.countOf(tensor));
            if (spareValues < 0 || tree.isTied(tensor) ||
                (tree.isConvertible(tensor) && dtype < resolution.tensors[tensor]))
                return std::nullopt;
        }
        cover.others += resolution.dtypeOf(index) == dtype ? 0 : 1;
    }
    cover.match = (needsOwn ? "own:" : "") + glob.pattern();
    return cover;
}

/// Returns few matches that reach the own code of all the wanted modules, in the order of the tree.
std::vector<std::string> fewCovers(const std::set<std::string>& forms, DType dtype, const std::set<std::string>& wanted,
                                   const ModuleTree& tree, const Resolution& resolution)
{
    double values = 0;
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor)
        values += static_cast<double>(tree.countOf(tensor));
    std::vector<Cover> covers;
    for (const std::string& form : forms) {
        if (auto cover = coverOf(Glob(form), dtype, wanted, tree, resolution, values * kSpareShare))
            covers.push_back(std::move(*cover));
    }

    std::map<std::size_t, std::string> chosen;
    while (std::erase_if(covers, [](const Cover& cover) { return cover.wanted.empty(); }), !covers.empty()) {
        const Cover best = std::ranges::min(covers, {}, [](const Cover& cover) {
            return std::tuple(-std::ssize(cover.wanted), cover.others, cover.match.size());
        });
        chosen[best.wanted[0]] = best.match;
        for (Cover& cover : covers)
            std::erase_if(cover.wanted,
                          [&](std::size_t module) { return std::ranges::binary_search(best.wanted, module); });
    }
    std::vector<std::string> matches;
    for (const auto& [first, match] : chosen)
        matches.push_back(match);
    return matches;
}

} // namespace

Fix shortFixOf(const Edits& edits, const ModuleTree& tree, const Resolution& resolution)
{
    Fix fix = fixOf(edits);
    // Only the edits of modules' own code come in numbers, as they follow a value through the model.
    std::set<Precision> targets;
    std::set<std::string> wanted;
    for (const Edit& edit : edits) {
        if (edit.precision)
            targets.insert(*edit.precision);
        if (edit.precision && edit.reach == Edit::Reach::OwnCode)
            wanted.insert(edit.name);
    }
    if (fix.rules.size() <= kFewRules || targets.size() != 1 || targets.begin()->format())
        return fix;
    const std::set<std::string> forms = starredForms(groupNames({wanted.begin(), wanted.end()}));
    if (forms.size() * (tree.modules().size() + tree.tensors().size()) > kMostComparisons)
        return fix;

    // All rules give one dtype, so their order does not matter.
    const DType dtype = *targets.begin()->dtype();
    std::erase_if(fix.rules, [](const Rule& rule) { return rule.match.starts_with("own:"); });
    for (const std::string& match : fewCovers(forms, dtype, wanted, tree, resolution))
        fix.rules.push_back({match, dtype});
    return fix;
}

} // namespace halfwise
