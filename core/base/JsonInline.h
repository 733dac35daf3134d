#pragma once

#include "core/base/JsonFields.h"

namespace halfwise {

struct InlineKeys {
};
/// Stands for a field's key in HALFWISE_JSON, as in `(kInline, settings)`, where the member's own keys belong in the
/// enclosing object.
constexpr InlineKeys kInline;

template <JsonKey = JsonKey::Required, class Field>
void writeJsonField(OrderedJson& json, InlineKeys /*key*/, const Field& field)
{
    json.update(OrderedJson(field));
}

template <JsonKey = JsonKey::Required, class Accessor>
void readJsonField(const Json& json, InlineKeys /*key*/, const Accessor& field)
{
    json.get_to(field());
}

} // namespace halfwise
