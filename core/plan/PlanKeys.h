#pragma once

#include "core/base/Json.h"

namespace halfwise {

/// Throws for an unknown key at any depth of a plan or a project, and suggests the nearest known key.
/// app/python/halfwise/io/plan_files.py lists the same keys.
void checkPlanKeys(const Json& json, std::string_view subject);

} // namespace halfwise
