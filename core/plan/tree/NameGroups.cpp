#include "core/plan/tree/NameGroups.h"

#include "core/base/Text.h"
#include "core/plan/Plan.h"

#include <algorithm>
#include <set>
#include <utility>

namespace halfwise {
namespace {

/// For each character of a name, those that may stand there, in order.
using Pattern = std::vector<std::string>;

std::string spelled(const Pattern& pattern)
{
    std::string glob;
    for (const std::string& choices : pattern) {
        const bool isRange = choices.size() > 2 && choices.back() - choices.front() + 1 == std::ssize(choices);
        if (choices.size() == 1)
            glob += literalMatch(choices);
        else
            glob += '[' + (isRange ? std::string{choices.front(), '-', choices.back()} : choices) + ']';
    }
    return glob;
}

/// Joins the patterns that differ only in a digit at this place.
std::set<Pattern> joinedAt(std::size_t place, const std::set<Pattern>& patterns)
{
    std::set<Pattern> result;
    std::map<Pattern, std::string> digits;
    for (Pattern pattern : patterns) {
        if (place < pattern.size() && pattern[place][0] >= '0' && pattern[place][0] <= '9') {
            const std::string digit = std::exchange(pattern[place], {});
            digits[pattern] += digit;
        } else {
            result.insert(std::move(pattern));
        }
    }
    for (const auto& [rest, choices] : digits) {
        Pattern pattern = rest;
        pattern[place] = choices;
        result.insert(std::move(pattern));
    }
    return result;
}

} // namespace

std::vector<std::string> groupNames(const std::vector<std::string>& names)
{
    std::set<Pattern> patterns;
    std::set<std::size_t, std::greater<>> digitPlaces;
    for (const std::string& name : names) {
        Pattern pattern;
        for (const char c : name) {
            if (c >= '0' && c <= '9')
                digitPlaces.insert(pattern.size());
            pattern.emplace_back(1, c);
        }
        patterns.insert(std::move(pattern));
    }
    for (const std::size_t place : digitPlaces)
        patterns = joinedAt(place, patterns);

    const auto firstName = [](const Pattern& pattern) {
        std::string name;
        for (const std::string& choices : pattern)
            name += choices[0];
        return name;
    };
    std::vector<Pattern> ordered(patterns.begin(), patterns.end());
    std::sort(ordered.begin(), ordered.end(),
              [&](const Pattern& a, const Pattern& b) { return naturalLess(firstName(a), firstName(b)); });
    std::vector<std::string> globs;
    std::transform(ordered.begin(), ordered.end(), std::back_inserter(globs), spelled);
    return globs;
}

} // namespace halfwise
