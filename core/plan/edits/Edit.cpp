#include "core/plan/edits/Edit.h"

#include "core/base/Text.h"
#include "core/plan/tree/NameGroups.h"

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

void addOption(std::string& text, std::string_view option, const std::string& value)
{
    text += fmt::format("{}{} {}", text.empty() ? "" : " ", option, shellWord(value));
}

void addNoAutocastOptions(std::string& text, const std::vector<std::string>& matches)
{
    for (const std::string& match : matches)
        addOption(text, "--no-autocast", matchAsTyped(match));
}

/// Returns whether another of the edits takes a subtree out of autocast that holds all of this edit's modules.
bool leavesAutocastAnyway(const Edit& edit, const Edits& edits)
{
    for (std::string path = edit.name;;) {
        const Edit around = Edit::leavingAutocast(Edit::Reach::Subtree, path);
        if (around != edit && edits.contains(around))
            return true;
        if (path.empty())
            return false;
        const std::size_t dot = path.rfind('.');
        path.erase(dot == std::string::npos ? 0 : dot);
    }
}

} // namespace

Fix fixOf(const Edits& edits)
{
    std::map<std::pair<Edit::Reach, std::optional<Precision>>, std::vector<std::string>> groups;
    for (const Edit& edit : edits) {
        if (edit.precision || !leavesAutocastAnyway(edit, edits))
            groups[{edit.reach, edit.precision}].push_back(edit.name);
    }

    Fix fix;
    for (const auto& [group, names] : groups) {
        constexpr std::array kPrefixes{"", "own:", "", "input:"};
        for (const std::string& glob : groupNames(names)) {
            std::string match = kPrefixes.at(static_cast<std::size_t>(group.first)) + glob;
            match = match.empty() ? "*" : match;
            if (group.second)
                fix.rules.push_back({match, *group.second});
            else
                fix.noAutocast.push_back(match);
        }
    }
    return fix;
}

Plan withFix(Plan plan, const Fix& fix)
{
    plan.append(fix.rules);
    plan.leaveAutocast(fix.noAutocast);
    return plan;
}

std::string asOptions(const std::vector<Rule>& rules)
{
    std::string text;
    for (const Rule& rule : rules)
        addOption(text, "--set", fmt::format("{}={}", matchAsTyped(rule.match), rule.precision.name()));
    return text;
}

std::string asOptions(const Fix& fix)
{
    std::string text = asOptions(fix.rules);
    addNoAutocastOptions(text, fix.noAutocast);
    return text;
}

std::string optionsOf(const Plan& plan)
{
    std::string text = asOptions(plan.rules);
    if (plan.autocast) {
        addOption(text, "--autocast", std::string(dtypeName(*plan.autocast)));
        addNoAutocastOptions(text, plan.noAutocast);
    }
    if (plan.needsCalibration())
        addOption(text, "--rounding", "gptq");
    return text;
}

std::optional<DType> widerThan(DType dtype)
{
    if (isHalf(dtype))
        return DType::Fp32;
    return dtype == DType::Fp32 ? std::optional(DType::Fp64) : std::nullopt;
}

} // namespace halfwise
