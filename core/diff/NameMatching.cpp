#include "core/diff/NameMatching.h"

#include "core/checkpoint/names/NameWords.h"

#include <unordered_map>
#include <unordered_set>

namespace halfwise {
namespace {

using Prefixes = std::pair<std::string_view, std::string_view>;

std::string unwrappedName(const StoredTensor& tensor, bool isOnnx)
{
    constexpr std::string_view kCompiled = "._orig_mod.";
    constexpr std::string_view kParallel = ".module.";
    const std::string dotted = '.' + tensor.name;
    std::string name;
    std::size_t done = 0;
    for (std::size_t at = 0; (at = dotted.find(kCompiled, done)) != std::string::npos; done = at + kCompiled.size() - 1)
        name.append(dotted, done, at - done);
    name.append(dotted, done);
    name.erase(0, name.starts_with(kParallel) ? kParallel.size() : 1);
    for (const std::string_view suffix : {"_quantized", "_DQ_Q4", "_DQ_Q8", "_Q2", "_Q4", "_Q8"}) {
        if (isOnnx && tensor.encoding && name.ends_with(suffix))
            return name.substr(0, name.size() - suffix.size());
    }
    return name;
}

/// Returns the names to match by, which differ from each other as the tensors' own names do.
std::vector<std::string> namesToMatch(const Checkpoint& checkpoint)
{
    const bool isOnnx = checkpoint.format == &formatNamed("onnx");
    std::unordered_set<std::string_view> taken;
    for (const StoredTensor& tensor : checkpoint.tensors)
        taken.insert(tensor.name);
    std::vector<std::string> names;
    names.reserve(checkpoint.tensors.size()); // `taken` views them
    for (const StoredTensor& tensor : checkpoint.tensors) {
        std::string name = unwrappedName(tensor, isOnnx);
        if (taken.contains(name))
            names.push_back(tensor.name);
        else
            taken.insert(names.emplace_back(std::move(name)));
    }
    return names;
}

/// Calls `use` with each way to cut a dotted name into a short prefix and a rest, the empty prefix first.
template <class Use>
void forEachCut(std::string_view name, const Use& use)
{
    constexpr int kDeepestPrefix = 5;
    std::size_t cut = 0;
    for (int depth = 0; depth <= kDeepestPrefix && (depth == 0 || cut > 0); ++depth, cut = name.find('.', cut) + 1)
        use(name.substr(0, cut), name.substr(cut));
}

/// Orders the sets of a training checkpoint: the trained weights first, and their averages last.
int rankOfPrefix(std::string_view prefix)
{
    if (mentions(prefix, {"ema", "swa", "avg", "average", "teacher", "shadow", "target"}))
        return 2;
    return mentions(prefix, {"state_dict", "model", "net", "student"}) ? 0 : 1;
}

/// Returns whether two prefixes may be two names for one model. If both are there, they may instead be two layers:
/// those have a number in them, or have only a tensor's own name behind them.
bool mayWrapOneModel(const Prefixes& prefixes, std::string_view rest)
{
    if (prefixes.first.empty() || prefixes.second.empty())
        return true;
    const auto mayWrap = [&](std::string_view prefix) {
        prefix.remove_suffix(1);
        for (std::string_view path = prefix; !path.empty(); path = parentPath(path)) {
            if (isNumber(lastPart(path)))
                return false;
        }
        return rest.find('.') != std::string_view::npos || rankOfPrefix(lastPart(prefix)) != 1;
    };
    return prefixes.first != prefixes.second && mayWrap(prefixes.first) && mayWrap(prefixes.second);
}

Prefixes bestPrefixes(const std::vector<std::string>& first, const std::vector<std::string>& second)
{
    // A rest that many prefixes share, such as "weight", tells nothing, and would make the votes quadratic.
    constexpr std::size_t kMostSharers = 8;
    constexpr std::size_t kMostCandidates = 200'000;
    std::unordered_map<std::string_view, std::vector<std::string_view>> prefixesByRest;
    for (const std::string& name : second) {
        forEachCut(name, [&](std::string_view prefix, std::string_view rest) {
            std::vector<std::string_view>& prefixes = prefixesByRest[rest];
            if (prefix.empty())
                prefixes.insert(prefixes.begin(), prefix);
            else if (prefixes.size() <= kMostSharers)
                prefixes.push_back(prefix);
        });
    }
    std::map<Prefixes, std::size_t> votes{{{}, 0}};
    for (const std::string& name : first) {
        forEachCut(name, [&](std::string_view prefix, std::string_view rest) {
            const auto found = prefixesByRest.find(rest);
            if (found == prefixesByRest.end())
                return;
            for (const std::string_view other : found->second) {
                const Prefixes pair{prefix, other};
                const bool isTelling = other.empty() || prefix.empty() || found->second.size() <= kMostSharers;
                if (isTelling && mayWrapOneModel(pair, rest) &&
                    (votes.size() < kMostCandidates || votes.contains(pair)))
                    ++votes[pair];
            }
        });
    }
    const auto demerit = [](const auto& entry) {
        const auto& [one, other] = entry.first;
        return std::tuple(SIZE_MAX - entry.second, !one.empty() || !other.empty(),
                          rankOfPrefix(one) + rankOfPrefix(other), one.size() + other.size());
    };
    return std::ranges::min_element(votes, {}, demerit)->first;
}

} // namespace

NameMatching matchNames(const Checkpoint& first, const Checkpoint& second)
{
    const std::vector<std::string> firstNames = namesToMatch(first);
    const std::vector<std::string> secondNames = namesToMatch(second);
    std::unordered_map<std::string_view, std::size_t> unpaired;
    for (std::size_t index = 0; index < secondNames.size(); ++index)
        unpaired.emplace(secondNames[index], index);
    const auto shared = static_cast<std::size_t>(
        std::ranges::count_if(firstNames, [&](const std::string& name) { return unpaired.contains(name); }));
    const bool isComplete = shared == std::min(firstNames.size(), secondNames.size());
    const Prefixes prefixes = isComplete ? Prefixes() : bestPrefixes(firstNames, secondNames);

    NameMatching matching{std::vector<std::optional<std::size_t>>(firstNames.size()),
                          {std::string(prefixes.first), std::string(prefixes.second)}};
    const auto pairUp = [&](std::string_view from, std::string_view to) {
        for (std::size_t index = 0; index < firstNames.size(); ++index) {
            if (matching.counterparts[index] || !firstNames[index].starts_with(from))
                continue;
            if (const auto entry = unpaired.extract(std::string(to).append(firstNames[index], from.size())))
                matching.counterparts[index] = entry.mapped();
        }
    };
    pairUp(prefixes.first, prefixes.second);
    // A head lies beside its base model: within the weight set, if there is one, and outside the base model's prefix.
    const auto setOf = [](const Checkpoint& checkpoint, std::string_view prefix) {
        for (const WeightSet& set : checkpoint.sets) {
            if (set.holds(prefix))
                return prefix.substr(0, set.path.size() + 1);
        }
        return std::string_view();
    };
    pairUp(setOf(first, prefixes.first), setOf(second, prefixes.second));
    pairUp({}, {});
    return matching;
}

} // namespace halfwise
