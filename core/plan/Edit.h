#pragma once

#include "core/plan/Plan.h"

#include <set>

namespace halfwise {

/// One change to a plan, by name.
struct Edit {
    /// In the order in which their rules apply.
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

/// As few rules as say the same.
std::vector<Rule> rulesOf(const Edits& edits);

/// The rules as they are typed in a shell: "--set 'own:a.[1-3]=fp32'".
std::string asOptions(const std::vector<Rule>& rules);

/// The next dtype that has both more range and more precision, if there is one.
std::optional<DType> widerThan(DType dtype);

} // namespace halfwise
