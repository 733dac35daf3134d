#pragma once

#include "core/base/Json.h"

namespace halfwise {

/// Throws for a key that a plan or a project does not have, at any depth, and names the nearest one that it has.
/// app/python/halfwise/plan_files.py knows the same keys.
void checkPlanKeys(const Json& json, std::string_view subject);

} // namespace halfwise
