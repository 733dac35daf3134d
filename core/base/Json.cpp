#include "core/base/Json.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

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

/// The parser's own depth callback takes quadratic time in the size of an object, and the library aborts where it runs
/// out of memory. So the text is measured first.
void checkJsonLimits(std::string_view text, std::string_view subject)
{
    // What the library allocates, with the spare room of a growing list. A member costs an element and a string.
    constexpr std::uint64_t kElementBytes = 48;
    constexpr std::uint64_t kContainerBytes = 64;
    constexpr std::uint64_t kStringBytes = 48;
    std::uint64_t memory = text.size();
    int depth = 0;
    bool inString = false;
    for (std::size_t i = 0; i < text.size() && depth <= kMaxJsonDepth && memory <= kMaxJsonMemory; ++i) {
        const char c = text[i];
        if (c == '"') {
            inString = !inString;
            memory += inString ? kStringBytes : 0;
        } else if (inString) {
            i += c == '\\' ? 1 : 0;
        } else if (c == '/') {
            i = lastOfComment(text, i);
        } else if (c == '[' || c == '{') {
            ++depth;
            memory += kContainerBytes + kElementBytes;
        } else if (c == ']' || c == '}') {
            --depth;
        } else if (c == ',') {
            memory += kElementBytes;
        }
    }
    if (depth > kMaxJsonDepth)
        throw badInput("{} is nested more than {} levels deep, so it is probably damaged.", subject, kMaxJsonDepth);
    if (memory > kMaxJsonMemory)
        throw badInput("{} holds so many values that reading them would take over {} of memory, which is Halfwise's "
                       "limit. It is probably damaged, so download or save it again.",
                       subject, formatBytes(kMaxJsonMemory));
}

} // namespace

void refuseJsonValue(const Json& value, std::string_view wanted)
{
    constexpr int kWrongType = 302;
    throw Json::type_error::create(
        kWrongType, fmt::format("{} is not {}", value.is_structured() ? value.type_name() : value.dump(), wanted),
        &value);
}

Json parseJson(std::string_view text, std::string_view subject, bool allowComments)
{
    checkJsonLimits(text, subject);
    try {
        return Json::parse(text, nullptr, true, allowComments);
    } catch (const Json::exception& error) {
        throw badInput("{} is not valid JSON: {}.", subject, jsonProblem(error));
    }
}

std::string dumpJson(const OrderedJson& value, int indent)
{
    return printableJson(value.dump(indent, ' ', false, OrderedJson::error_handler_t::replace));
}

std::string jsonProblem(const std::exception& error)
{
    constexpr std::size_t kLongest = 300;
    std::string_view text = error.what();
    if (text.starts_with("[json.exception"))
        text.remove_prefix(text.find("] ") + 2);
    return std::string(text.substr(0, kLongest));
}

std::int64_t integerFromJson(const Json& value, IntegerRange range)
{
    const auto integer = value.get<std::int64_t>();
    if (integer < range.least || integer > range.most)
        refuseJsonValue(value, fmt::format("between {} and {}", range.least, range.most));
    return integer;
}

std::vector<std::int64_t> integersFromJson(const Json& list, IntegerRange range)
{
    if (!list.is_array())
        refuseJsonValue(list, "a list");
    std::vector<std::int64_t> integers;
    integers.reserve(list.size());
    for (const Json& value : list)
        integers.push_back(integerFromJson(value, range));
    return integers;
}

std::vector<std::string> textsIn(const Json& value)
{
    std::vector<std::string> texts;
    if (value.is_object())
        return texts;
    for (const Json& item : value) { // a single value is its own only item
        if (item.is_string())
            texts.push_back(item);
    }
    return texts;
}

} // namespace halfwise
