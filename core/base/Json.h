#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfwise {

/// For reading: keys are looked up in logarithmic time.
using Json = nlohmann::json;
/// For what people read: keys stay in the order in which they were added.
using OrderedJson = nlohmann::ordered_json;

/// Deeper than any real file; the limit keeps recursive readers within the stack.
constexpr int kMaxJsonDepth = 128;
/// Of one document once it is parsed, which can take thirty times the size of its text.
constexpr std::uint64_t kMaxJsonMemory = 700'000'000;

/// Throws a bad-input error that names `subject` and the place of the fault, or the limit that the text exceeds.
Json parseJson(std::string_view text, std::string_view subject, bool allowComments = false);
/// Never throws on a name that is not UTF-8, and the result is printable. A negative indent gives one line.
std::string dumpJson(const OrderedJson& value, int indent = -1);
/// The library's explanation of a missing key or a wrong type, without its error code.
std::string jsonProblem(const std::exception& error);

struct IntegerRange {
    std::int64_t least = std::numeric_limits<std::int64_t>::min();
    std::int64_t most = std::numeric_limits<std::int64_t>::max();
};

// The library's own conversions cut off a fraction and wrap around. These throw its exception instead.
std::int64_t integerFromJson(const Json& value, IntegerRange range = {});
std::vector<std::int64_t> integersFromJson(const Json& list, IntegerRange range = {});
std::size_t indexFromJson(const Json& value);

/// A text, or those in a list. Anything else holds none.
std::vector<std::string> textsIn(const Json& value);

/// JSON has no non-finite numbers, so they are the strings "inf", "-inf" and "nan". No value is null.
OrderedJson numberToJson(std::optional<double> value);
std::optional<double> numberFromJson(const Json& value);

} // namespace halfwise
