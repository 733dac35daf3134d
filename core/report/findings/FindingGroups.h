#pragma once

#include "core/report/findings/Finding.h"

namespace halfwise {

/// A finding, and the findings that only follow from it or that its fix removes too. All are indices in their list.
struct FindingGroup {
    std::size_t finding;
    std::vector<std::size_t> followOns;
};

/// Groups findings under their causes. Every finding appears once, and the groups with an error come first.
std::vector<FindingGroup> groupByCause(const std::vector<Finding>& findings);

/// Returns the findings with their fixes cleared, for a report that gives one fix for all.
std::vector<Finding> withoutFixes(std::vector<Finding> findings);

} // namespace halfwise
