#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfwise {

/// Converts between C++ values and JSON as nlohmann::json does, apart from the types that JsonFields.h specialises.
template <class Value, class = void>
struct JsonSerializer;

/// The JSON type for reading: keys are looked up in logarithmic time. Include JsonFields.h to use its members.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, double,
                                  std::allocator, JsonSerializer>;
/// The JSON type for writing: keys stay in the order in which they were added.
using OrderedJson = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, std::int64_t,
                                         std::uint64_t, double, std::allocator, JsonSerializer>;

/// Declares that a type converts to `OrderedJson` and from `Json`. HALFWISE_JSON, in a source file, defines how.
#define HALFWISE_DECLARE_JSON(Type)                                                                                    \
    void to_json(OrderedJson& json, const Type& value);                                                                \
    void from_json(const Json& json, Type& value)

/// The deepest nesting that `parseJson` accepts. The limit keeps recursive readers within the stack.
constexpr int kMaxJsonDepth = 128;
/// The memory limit for one parsed JSON document, in bytes. Parsing can take thirty times the size of the text.
constexpr std::uint64_t kMaxJsonMemory = 700'000'000;

/// Parses JSON from a user's file. Throws a bad-input error that names `subject` and the place of the fault, or the
/// limit that the text exceeds.
Json parseJson(std::string_view text, std::string_view subject, bool allowComments = false);
/// Returns JSON as text that is safe to print: invalid UTF-8 is replaced, and invisible characters are escaped. A
/// negative indent gives one line.
std::string dumpJson(const OrderedJson& value, int indent = -1);
/// Returns the JSON library's explanation of a missing key or a wrong type, without its error code.
std::string jsonProblem(const std::exception& error);

/// Throws the JSON library's type error, with the message "`value` is not `wanted`".
[[noreturn]] void refuseJsonValue(const Json& value, std::string_view wanted);

struct IntegerRange {
    std::int64_t least = std::numeric_limits<std::int64_t>::min();
    std::int64_t most = std::numeric_limits<std::int64_t>::max();
};

/// Reads a JSON integer, and throws the JSON library's type error if it lies outside `range`.
std::int64_t integerFromJson(const Json& value, IntegerRange range);
std::vector<std::int64_t> integersFromJson(const Json& list, IntegerRange range);

/// Returns the strings in a JSON list, or a single JSON string as a list of one. Other values are skipped.
std::vector<std::string> textsIn(const Json& value);

} // namespace halfwise
