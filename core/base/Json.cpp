#include "core/base/Json.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {
namespace {

[[noreturn]] void refuseDepth(std::string_view subject)
{
    throw badInput("{} is nested more than {} levels deep, so it is probably damaged.", subject, kMaxJsonDepth);
}

/// Throws if parsing a JSON text would take too much memory or nest too deeply. The library aborts when memory runs
/// out, and its depth callback takes quadratic time. Returns false if the text has comments: those may hold quotes and
/// brackets, so the memory is then overestimated, and the caller must check the depth after parsing.
bool checkJsonLimits(std::string_view text, std::string_view subject)
{
    // What the library allocates, with the spare room of a growing list. A member costs an element and a string.
    constexpr std::uint64_t kElementBytes = 48;
    constexpr std::uint64_t kContainerBytes = 64;
    constexpr std::uint64_t kStringBytes = 48;
    std::uint64_t memory = text.size();
    int depth = 0;
    bool hasComments = false;
    for (std::size_t i = 0; i < text.size() && memory <= kMaxJsonMemory; ++i) {
        const char c = text[i];
        if (c == '"') {
            memory += hasComments ? kStringBytes / 2 : kStringBytes;
            while (!hasComments && ++i < text.size() && text[i] != '"') {
                if (text[i] == '\\')
                    ++i;
            }
        } else if (c == '/') {
            hasComments = true;
        } else if (c == '[' || c == '{') {
            memory += kContainerBytes + kElementBytes;
            if (++depth > kMaxJsonDepth && !hasComments)
                refuseDepth(subject);
        } else if (c == ']' || c == '}') {
            --depth;
        } else if (c == ',') {
            memory += kElementBytes;
        }
    }
    if (memory > kMaxJsonMemory)
        throw badInput("{} holds so many values that reading them would take over {} of memory, which is Halfwise's "
                       "limit. It is probably damaged, so download or save it again.",
                       subject, formatBytes(kMaxJsonMemory));
    return !hasComments;
}

bool isDeeperThan(const Json& value, int levels)
{
    const auto isTooDeep = [&](const Json& item) { return isDeeperThan(item, levels - 1); };
    return value.is_structured() && (levels == 0 || std::any_of(value.begin(), value.end(), isTooDeep));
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
    const bool isDepthChecked = checkJsonLimits(text, subject);
    try {
        Json json = Json::parse(text, nullptr, true, allowComments); // neither parsing nor freeing recurses
        if (!isDepthChecked && isDeeperThan(json, kMaxJsonDepth))
            refuseDepth(subject);
        return json;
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
