#pragma once

#include <string>
#include <vector>

namespace halfwise {

/// Returns a few globs that match these names and no others, such as "layer[1-4].[01].bn[12]", in natural order.
std::vector<std::string> groupNames(const std::vector<std::string>& names);

} // namespace halfwise
