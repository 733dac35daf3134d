#pragma once

#include <string>

namespace halfwise {

/// Returns the examples that end a command's --help. An empty name gives the examples of `halfwise --help`.
std::string examplesFor(std::string_view command);

} // namespace halfwise
