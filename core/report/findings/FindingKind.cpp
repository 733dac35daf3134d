#include "core/report/findings/FindingKind.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

#include <algorithm>

namespace halfwise {

const FindingKindInfo& infoOf(FindingKind kind)
{
    return kFindingKinds.at(std::ranges::find(kFindingKinds, kind, &FindingKindInfo::kind) - kFindingKinds.begin());
}

void to_json(OrderedJson& json, const FindingKind& value)
{
    json = infoOf(value).key;
}

void from_json(const Json& json, FindingKind& value)
{
    const auto key = json.get<std::string>();
    const auto* row = std::ranges::find(kFindingKinds, key, &FindingKindInfo::key);
    if (row == kFindingKinds.end())
        throw badInput("This Halfwise knows no finding of the kind '{}'. Update Halfwise.", key);
    value = row->kind;
}

} // namespace halfwise
