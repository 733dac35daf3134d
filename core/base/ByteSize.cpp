#include "core/base/ByteSize.h"

#include "core/base/Text.h"

#include <cmath>

namespace halfwise {

std::optional<std::uint64_t> parseByteSize(std::string_view text)
{
    constexpr double kLargest = 1e18;
    constexpr std::string_view kPrefixes = "kmgtp";
    std::string typed = lowerCase(trimmed(text));
    typed.resize(typed.size() - (typed.ends_with('b') ? 1 : 0));
    const double step = typed.ends_with('i') ? 1024 : 1000;
    typed.resize(typed.size() - (typed.ends_with('i') ? 1 : 0));
    const std::size_t power = typed.empty() ? 0 : kPrefixes.find(typed.back()) + 1;
    typed.resize(typed.size() - (power > 0 ? 1 : 0));
    const double bytes = std::round(parseNumber(typed).value_or(-1) * std::pow(step, power));
    return bytes >= 0 && bytes < kLargest ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

} // namespace halfwise
