#include "core/base/Json.h"

#include "core/base/Error.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>

namespace halfwise {
namespace {

std::size_t lastOfComment(std::string_view text, std::size_t start)
{
    const bool isBlock = text.substr(start).starts_with("/*");
    const std::size_t end = isBlock ? text.find("*/", start + 2) : text.find_first_of("\r\n", start);
    return end == std::string_view::npos ? text.size() : end + (isBlock ? 1 : 0);
}

// The parser's own depth callback takes quadratic time in the size of an object, so the brackets are counted first.
bool isNestedTooDeeply(std::string_view text)
{
    int depth = 0;
    bool inString = false;
    for (std::size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
        const char c = text[i];
        if (c == '"')
            inString = !inString;
        else if (inString)
            i += c == '\\' ? 1 : 0;
        else if (c == '/')
            i = lastOfComment(text, i);
        else if (c == '[' || c == '{')
            ++depth;
        else if (c == ']' || c == '}')
            --depth;
    }
    return depth > kMaxJsonDepth;
}

} // namespace

Json parseJson(std::string_view text, std::string_view subject, bool allowComments)
{
    if (isNestedTooDeeply(text))
        throw badInput("{} is nested more than {} levels deep, so it is probably damaged.", subject, kMaxJsonDepth);
    try {
        return Json::parse(text, nullptr, true, allowComments);
    } catch (const Json::exception& error) {
        throw badInput("{} is not valid JSON: {}.", subject, jsonProblem(error));
    }
}

std::string dumpJson(const OrderedJson& value, int indent)
{
    return value.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string jsonProblem(const std::exception& error)
{
    constexpr std::size_t kLongest = 300;
    std::string_view text = error.what();
    if (text.starts_with("[json.exception"))
        text.remove_prefix(text.find("] ") + 2);
    return std::string(text.substr(0, kLongest));
}

std::vector<std::string> textsIn(const Json& value)
{
    std::vector<std::string> texts;
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
        if (item.is_string())
            texts.push_back(item);
    }
    return texts;
}

OrderedJson numberToJson(std::optional<double> value)
{
    if (!value)
        return nullptr;
    if (std::isnan(*value))
        return "nan";
    if (std::isinf(*value))
        return *value > 0 ? "inf" : "-inf";
    return *value;
}

std::optional<double> numberFromJson(const Json& value)
{
    using Limits = std::numeric_limits<double>;
    if (value.is_null())
        return std::nullopt;
    if (!value.is_string())
        return value.get<double>();
    // The long spellings are those of torch.export.
    if (value == "inf" || value == "Infinity")
        return Limits::infinity();
    if (value == "-inf" || value == "-Infinity")
        return -Limits::infinity();
    return Limits::quiet_NaN();
}

} // namespace halfwise
