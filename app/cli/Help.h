#pragma once

#include <string>

namespace halfwise {

/// The end of a command's --help, or with no name that of the program's.
std::string examplesFor(std::string_view command);

} // namespace halfwise
