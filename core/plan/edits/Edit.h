#pragma once

#include "core/plan/Plan.h"

#include <set>

namespace halfwise {

/// One edit of a plan: a precision for a module, a tensor or an input, given by name, or a module's leaving autocast.
struct Edit {
    /// What a plan edit applies to. Edits become rules in this order, so a later kind overrides an earlier one.
    enum class Reach { Subtree, OwnCode, Tensor, Input };

    Reach reach;
    std::optional<Precision> precision; ///< Absent if the edit takes a module out of autocast, and keeps its dtype.
    std::string name;

    static Edit leavingAutocast(Reach reach, std::string module) { return {reach, std::nullopt, std::move(module)}; }

    bool operator==(const Edit&) const = default;
    bool operator<(const Edit& other) const
    {
        return std::tie(reach, precision, name) < std::tie(other.reach, other.precision, other.name);
    }
};

using Edits = std::set<Edit>;

/// What a fix adds to a plan.
struct Fix {
    std::vector<Rule> rules;
    std::vector<std::string> noAutocast; ///< Matches for the modules that leave autocast.

    bool empty() const { return rules.empty() && noAutocast.empty(); }
    bool operator==(const Fix&) const = default;
};

/// Returns the shortest fix that makes these edits.
Fix fixOf(const Edits& edits);
Plan withFix(Plan plan, const Fix& fix);

/// Returns rules as command-line options for a shell: "--set 'own:a.[1-3]=fp32'".
std::string asOptions(const std::vector<Rule>& rules);
/// Returns a fix as command-line options for a shell: "--set a=fp32 --no-autocast b".
std::string asOptions(const Fix& fix);
/// Returns the command-line options that give a plan's forward pass: its rules, its autocast and the exceptions to
/// that.
std::string optionsOf(const Plan& plan);

/// Returns the next dtype that has both more range and more precision, or nothing after fp64.
std::optional<DType> widerThan(DType dtype);

} // namespace halfwise
