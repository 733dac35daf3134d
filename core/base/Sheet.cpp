#include "core/base/Sheet.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <cmath>

namespace halfwise {
namespace {

std::string csvField(const Sheet::Cell& cell)
{
    if (const auto* count = std::get_if<std::uint64_t>(&cell))
        return std::to_string(*count);
    if (const auto* number = std::get_if<std::optional<double>>(&cell))
        return !*number ? "" : std::isnan(**number) ? "nan" : fmt::format("{}", **number);
    std::string text = validUtf8(std::get<std::string>(cell));
    if (text.find_first_of("=+-@\t\r") <= text.find_first_not_of(' ') && !trimmed(text).empty())
        text.insert(0, "'");
    if (text.find_first_of(",;\"\t\r\n") == std::string::npos)
        return text;
    std::string quoted = "\"";
    for (const char c : text)
        quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

} // namespace

std::string Sheet::csv() const
{
    std::string text;
    for (const Row& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column)
            text += (column > 0 ? "," : "") + csvField(row[column]);
        text += "\r\n";
    }
    return text;
}

} // namespace halfwise
