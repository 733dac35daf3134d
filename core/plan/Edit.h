#pragma once

#include "core/plan/Plan.h"

#include <set>

namespace halfwise {

/// One edit of a plan: a precision for a module, a tensor or an input, given by name.
struct Edit {
    /// What a plan edit applies to. Edits become rules in this order, so a later kind overrides an earlier one.
    enum class Reach { Subtree, OwnCode, Tensor, Input };

    Reach reach;
    Precision precision;
    std::string name;

    bool operator==(const Edit&) const = default;
    bool operator<(const Edit& other) const
    {
        return std::tie(reach, precision, name) < std::tie(other.reach, other.precision, other.name);
    }
};

using Edits = std::set<Edit>;

/// Returns the shortest list of rules that makes these edits.
std::vector<Rule> rulesOf(const Edits& edits);

/// Returns rules as command-line options for a shell: "--set 'own:a.[1-3]=fp32'".
std::string asOptions(const std::vector<Rule>& rules);

/// Returns the next dtype that has both more range and more precision, or nothing after fp64.
std::optional<DType> widerThan(DType dtype);

} // namespace halfwise
