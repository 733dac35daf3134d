#pragma once

#include "core/base/Json.h"

#include <map>

namespace halfwise {

/// The keys that a JSON object may have. A key's value names the kind of the objects that it holds, such as "rule", or
/// is empty if they are not checked.
using KnownKeys = std::map<std::string, std::string>;

/// Throws for an unknown key in a JSON object, and suggests the nearest known key. `place` begins the message.
void checkKeys(const Json& object, const KnownKeys& known, const std::string& place);

/// Throws for an unknown key at any depth of a plan or a project, apart from the project's "model", which no plan
/// depends on. app/python/halfwise/io/plan_files.py lists the same keys.
void checkPlanKeys(const Json& json, std::string_view subject);

} // namespace halfwise
