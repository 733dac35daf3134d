#include "core/report/FindingKind.h"

#include "core/base/Error.h"

#include <algorithm>

namespace halfwise {

const FindingKindInfo& infoOf(FindingKind kind)
{
    return kFindingKinds.at(std::ranges::find(kFindingKinds, kind, &FindingKindInfo::kind) - kFindingKinds.begin());
}

FindingKind findingKindNamed(std::string_view key)
{
    const auto* row = std::ranges::find(kFindingKinds, key, &FindingKindInfo::key);
    if (row == kFindingKinds.end())
        throw badInput("This Halfwise knows no finding of the kind '{}'. Update Halfwise.", key);
    return row->kind;
}

} // namespace halfwise
