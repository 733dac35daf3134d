#include "core/report/findings/FindingGroups.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns whether a fix makes all the changes of another, which is not empty.
bool includesFix(const Fix& whole, const Fix& part)
{
    const auto isAmong = [](const auto& all) {
        return [&all](const auto& one) { return std::ranges::count(all, one) > 0; };
    };
    return !part.empty() && std::ranges::all_of(part.rules, isAmong(whole.rules)) &&
           std::ranges::all_of(part.noAutocast, isAmong(whole.noAutocast));
}

bool followsFrom(const Finding& finding, const Finding& cause)
{
    using enum FindingKindInfo::Role;
    const FindingKindInfo& info = infoOf(finding.kind);
    const FindingKindInfo::Role role = infoOf(cause.kind).role;
    if (info.role == Repair) // each has a line of its own to rewrite
        return false;
    if (info.role == Consequence)
        return role == FiniteCause || (role != Repair && cause.severity == Severity::Error);
    // Edits are known before a run has confirmed them as a fix, but a record keeps only the fix.
    const bool sharesFix = includesFix(cause.fix, finding.fix) ||
                           (!finding.edits.empty() && std::ranges::includes(cause.edits, finding.edits, std::less()));
    return info.causedBy == cause.kind || (cause.severity <= finding.severity && sharesFix);
}

} // namespace

std::vector<FindingGroup> groupByCause(const std::vector<Finding>& findings)
{
    std::vector<FindingGroup> causes;
    const auto worstOf = [&](const FindingGroup& cause) {
        Severity worst = findings[cause.finding].severity;
        for (const std::size_t index : cause.followOns)
            worst = std::min(worst, findings[index].severity);
        return worst;
    };
    for (std::size_t index = 0; index < findings.size(); ++index) {
        const auto cause = std::ranges::find_if(causes, [&](const FindingGroup& earlier) {
            return followsFrom(findings[index], findings[earlier.finding]);
        });
        if (cause == causes.end())
            causes.push_back({index, {}});
        else
            cause->followOns.push_back(index);
        std::ranges::stable_sort(causes, {}, worstOf);
    }
    return causes;
}

std::vector<Finding> withoutFixes(std::vector<Finding> findings)
{
    for (Finding& finding : findings)
        finding.fix = {};
    return findings;
}

} // namespace halfwise
