#include "core/plan/Edit.h"

#include "core/base/Text.h"
#include "core/plan/NameGroups.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// Returns the match in a form that survives the command line, which drops the blanks around a match and cannot hold a
/// zero byte.
std::string matchAsTyped(std::string match)
{
    const auto isBlank = [](char c) { return trimmed({&c, 1}).empty(); };
    std::ranges::replace(match, '\0', '*');
    if (!match.empty() && isBlank(match.back()))
        match.insert(match.size() - 1, "[").append("]");
    if (!match.empty() && isBlank(match.front()))
        match.insert(1, "]").insert(0, "[");
    return match;
}

} // namespace

std::vector<Rule> rulesOf(const Edits& edits)
{
    std::map<std::pair<Edit::Reach, Precision>, std::vector<std::string>> groups;
    for (const Edit& edit : edits)
        groups[{edit.reach, edit.precision}].push_back(edit.name);

    std::vector<Rule> rules;
    for (const auto& [group, names] : groups) {
        constexpr std::array kPrefixes{"", "own:", "", "input:"};
        for (const std::string& glob : groupNames(names)) {
            const std::string match = kPrefixes.at(static_cast<std::size_t>(group.first)) + glob;
            rules.push_back({match.empty() ? "*" : match, group.second});
        }
    }
    return rules;
}

std::string asOptions(const std::vector<Rule>& rules)
{
    std::string text;
    for (const Rule& rule : rules) {
        text += text.empty() ? "--set " : " --set ";
        text += shellWord(fmt::format("{}={}", matchAsTyped(rule.match), rule.precision.name()));
    }
    return text;
}

std::optional<DType> widerThan(DType dtype)
{
    if (isHalf(dtype))
        return DType::Fp32;
    return dtype == DType::Fp32 ? std::optional(DType::Fp64) : std::nullopt;
}

} // namespace halfwise
