#include "core/base/Text.h"

#include "core/base/JsonFields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

namespace halfwise {
namespace {

bool isDigit(char c)
{
    return c >= '0' && c <= '9';
}

/// Removes the run of digits at the front of `text` and returns it without its leading zeros.
std::string_view takeNumber(std::string_view& text)
{
    const auto length = static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), isDigit) - text.begin());
    std::string_view digits = text.substr(0, length);
    text.remove_prefix(length);
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    return digits;
}

std::size_t editDistance(std::string_view from, std::string_view to)
{
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

} // namespace

std::string formatBytes(std::uint64_t bytes)
{
    if (bytes < 1000)
        return fmt::format("{} B", bytes);
    constexpr std::array units{"kB", "MB", "GB", "TB", "PB", "EB"};
    double size = static_cast<double>(bytes) / 1000;
    std::size_t unit = 0;
    for (; size >= 999.95; ++unit)
        size /= 1000;
    return fmt::format("{:.1f} {}", size, units.at(unit));
}

std::string formatCount(std::uint64_t count)
{
    std::string text = std::to_string(count);
    for (std::size_t end = text.size(); end > 3; end -= 3)
        text.insert(end - 3, ",");
    return text;
}

std::string formatCount(std::uint64_t count, std::string_view singular, std::string_view plural)
{
    return fmt::format("{} {}", formatCount(count), count == 1 ? singular : plural);
}

std::string formatNumber(double value, int digits)
{
    if (std::isnan(value))
        return "NaN";
    const double size = std::abs(value);
    if (size >= std::pow(10.0, digits) - 0.5 && size < 99999.5)
        return fmt::format("{:.0f}", value);
    const std::string text = fmt::format("{:.{}g}", value, digits);
    const std::size_t mark = text.find('e');
    if (mark == std::string::npos)
        return text;
    return fmt::format("{}e{}", text.substr(0, mark), std::stoi(text.substr(mark + 1)));
}

std::string errorText(double error)
{
    return formatNumber(error * 100, 2) + (std::isfinite(error) ? "%" : "");
}

std::string headroomText(double headroom)
{
    return headroom == 0 ? "none" : headroom >= 1e9 ? "ample" : formatNumber(headroom, 2) + "×";
}

std::string formatPercent(double share)
{
    if (share > 0 && share < 1e-4)
        return "under 0.01%";
    return share >= 0.995 && share < 1 ? "over 99%" : formatNumber(share * 100, 2) + '%';
}

std::optional<double> parseNumber(std::string_view text)
{
    text = trimmed(text);
    double value = 0;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
    return failure == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string formatShape(std::span<const std::int64_t> shape)
{
    return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, " × "));
}

std::string moduleLabel(std::string_view path)
{
    return printable(path.empty() ? "(model)" : path);
}

std::string listing(const std::vector<std::string>& items, std::size_t limit)
{
    const std::size_t shown = std::min(items.size(), limit);
    std::string text;
    for (std::size_t i = 0; i < shown; ++i)
        text += (i == 0 ? "" : i + 1 == items.size() ? " and " : ", ") + printable(items[i]);
    return shown < items.size() ? fmt::format("{} and {} more", text, formatCount(items.size() - shown)) : text;
}

std::string_view lastPart(std::string_view path)
{
    return path.substr(path.rfind('.') + 1);
}

std::string_view parentPath(std::string_view path)
{
    const std::size_t dot = path.rfind('.');
    return path.substr(0, dot == std::string_view::npos ? 0 : dot);
}

std::string validUtf8(std::string text)
{
    if (std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; }))
        return text;
    return Json::parse(dumpJson(text));
}

bool isIdCharacter(char c)
{
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
}

std::string lowerCase(std::string_view text)
{
    std::string lowered(text);
    for (char& c : lowered) {
        if (c >= 'A' && c <= 'Z')
            c = static_cast<char>(c - 'A' + 'a');
    }
    return lowered;
}

std::string_view trimmed(std::string_view text)
{
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string_view firstLineOf(std::string_view text)
{
    return trimmed(text.substr(0, text.find('\n')));
}

bool naturalLess(std::string_view left, std::string_view right)
{
    // Names share long beginnings, which are equal up to the number in which they part.
    constexpr std::size_t kStride = 8;
    const std::size_t shorter = std::min(left.size(), right.size());
    std::size_t common = 0;
    while (common + kStride <= shorter && std::memcmp(&left[common], &right[common], kStride) == 0)
        common += kStride;
    while (common < shorter && left[common] == right[common])
        ++common;
    while (common > 0 && isDigit(left[common - 1]))
        --common;
    std::string_view a = left.substr(common);
    std::string_view b = right.substr(common);
    while (!a.empty() && !b.empty()) {
        if (isDigit(a[0]) && isDigit(b[0])) {
            const std::string_view x = takeNumber(a);
            const std::string_view y = takeNumber(b);
            if (x != y)
                return x.size() != y.size() ? x.size() < y.size() : x < y;
        } else if (a[0] != b[0]) {
            return a.substr(0, 1) < b.substr(0, 1);
        } else {
            a.remove_prefix(1);
            b.remove_prefix(1);
        }
    }
    return a.empty() && b.empty() ? left < right : a.empty();
}

std::vector<std::string> nearestNames(std::string_view typed, const std::vector<std::string>& candidates,
                                      std::size_t limit)
{
    // People often type the last part of a dotted name alone, so that part counts as nearly the whole.
    const std::string wanted = lowerCase(typed);
    std::set<std::tuple<std::size_t, std::size_t, std::string_view>> ranked;
    for (const std::string& name : candidates) {
        const std::string whole = lowerCase(name);
        const std::string_view last = std::string_view(whole).substr(whole.rfind('.') + 1);
        ranked.emplace(std::min(2 * editDistance(wanted, whole), 2 * editDistance(wanted, last) + 1), name.size(),
                       name);
        if (ranked.size() > limit)
            ranked.erase(std::prev(ranked.end()));
    }
    std::vector<std::string> nearest;
    nearest.reserve(ranked.size());
    for (const auto& [distance, length, name] : ranked)
        nearest.emplace_back(name);
    return nearest;
}

} // namespace halfwise
