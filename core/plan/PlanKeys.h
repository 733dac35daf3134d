#pragma once

#include "core/base/Json.h"

#include <map>

namespace halfwise {

/// Maps each key that a JSON object may have to the kind of the objects under that key, such as "rule", or to an empty
/// string if those are not checked.
using KnownKeys = std::map<std::string, std::string>;

/// Throws for an unknown key in a JSON object, and suggests the nearest known key. `place` begins the message.
void checkKeys(const Json& object, const KnownKeys& known, const std::string& place);

/// Throws for an unknown key at any depth of a plan or a project, except under a project's "model" key, which no plan
/// depends on. app/python/halfwise/io/plan_files.py lists the same keys.
void checkPlanKeys(const Json& json, std::string_view subject);

} // namespace halfwise
