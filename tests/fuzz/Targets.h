#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace halfwise::fuzz {

/// Each target feeds any bytes to a parser, and then uses the result as the programs would. It may throw a bad-input
/// `Error`. Any other exception is a fault, such as the `std::logic_error` for a property that does not hold.
const std::map<std::string, std::function<void(std::string_view)>>& targets();

/// Returns the message if the input is refused, and otherwise nothing.
std::string tryInput(const std::string& target, std::string_view input);

} // namespace halfwise::fuzz
