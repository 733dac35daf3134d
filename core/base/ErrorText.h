#pragma once

#include <string>

namespace halfwise {

/// Formats a relative error as a percentage with two significant digits.
std::string errorText(double error);

} // namespace halfwise
