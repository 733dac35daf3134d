#pragma once

// The JSON library with Halfwise's conversions. Include this file, never the library's own header.

#include "core/base/Json.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

namespace halfwise {

// NOLINTBEGIN(readability-identifier-naming): the library looks for the names to_json and from_json

template <class Value, class>
struct JsonSerializer : nlohmann::adl_serializer<Value> {
};

/// Reads an integer from JSON, and refuses a number that its type cannot hold, which nlohmann::json would cut or wrap.
template <class Integer>
struct JsonSerializer<Integer, std::enable_if_t<std::is_integral_v<Integer> && !std::is_same_v<Integer, bool>>>
    : nlohmann::adl_serializer<Integer> {
    template <class AnyJson>
    static void from_json(const AnyJson& json, Integer& value)
    {
        const auto fits = [&value](auto number) {
            value = static_cast<Integer>(number);
            return std::in_range<Integer>(number);
        };
        if (json.is_number_unsigned() ? fits(*json.template get_ptr<const std::uint64_t*>())
                                      : json.is_number_integer() && fits(*json.template get_ptr<const std::int64_t*>()))
            return;
        // Writers in other languages may spell a whole number as 16.0.
        if (const auto* real = json.template get_ptr<const double*>();
            real && std::abs(*real) <= 0x1p53 && *real == std::floor(*real) && fits(static_cast<std::int64_t>(*real)))
            return;
        using Limits = std::numeric_limits<Integer>;
        refuseJsonValue(json, "a whole number between " + std::to_string(Limits::min()) + " and " +
                                  std::to_string(Limits::max()));
    }
};

/// Converts a double to and from JSON, with the strings "inf", "-inf" and "nan" for non-finite values. Reading also
/// takes torch.export's "Infinity", "-Infinity" and "NaN".
template <>
struct JsonSerializer<double> {
    template <class AnyJson>
    static void to_json(AnyJson& json, double value)
    {
        if (std::isfinite(value))
            nlohmann::to_json(json, value);
        else
            json = std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
    }

    template <class AnyJson>
    static void from_json(const AnyJson& json, double& value)
    {
        if (!json.is_string())
            nlohmann::from_json(json, value);
        else if (json == "inf" || json == "Infinity" || json == "-inf" || json == "-Infinity" || json == "nan" ||
                 json == "NaN")
            value = std::stod(json.template get<std::string>());
        else
            refuseJsonValue(json, "a number");
    }
};

/// Converts an empty std::optional to and from JSON's null.
template <class Value>
struct JsonSerializer<std::optional<Value>> {
    template <class AnyJson>
    static void to_json(AnyJson& json, const std::optional<Value>& value)
    {
        json = value ? AnyJson(*value) : AnyJson();
    }

    template <class AnyJson>
    static void from_json(const AnyJson& json, std::optional<Value>& value)
    {
        value = json.is_null() ? std::nullopt : std::optional(json.template get<Value>());
    }
};

// NOLINTEND(readability-identifier-naming)

/// Says when a field of HALFWISE_JSON may lack a value. A field is empty if it equals its type's default value.
enum class JsonKey {
    Required,
    Defaulted,      ///< The JSON key is always written. Reading a missing or null key leaves the member as it is.
    NullIfEmpty,    ///< An empty field is written as JSON's null. Reading is as for `Defaulted`.
    OmittedIfEmpty, ///< An empty field's JSON key is not written. Reading is as for `Defaulted`.
};

template <JsonKey presence = JsonKey::Required, class Field>
void writeJsonField(OrderedJson& json, const char* key, const Field& field)
{
    if constexpr (presence == JsonKey::NullIfEmpty || presence == JsonKey::OmittedIfEmpty) {
        bool isEmpty = false;
        if constexpr (requires { field.empty(); })
            isEmpty = field.empty();
        else
            isEmpty = !field;
        if (isEmpty && presence == JsonKey::NullIfEmpty)
            json[key] = nullptr;
        if (isEmpty)
            return;
    }
    json[key] = field;
}

/// Reads one field of HALFWISE_JSON. `field` returns a reference to a member, or a computed value, which is skipped.
template <JsonKey presence = JsonKey::Required, class Accessor>
void readJsonField(const Json& json, const char* key, const Accessor& field)
{
    if constexpr (std::is_lvalue_reference_v<decltype(field())>) {
        if (presence == JsonKey::Required || (json.contains(key) && !json[key].is_null()))
            field() = json.at(key).get<std::remove_reference_t<decltype(field())>>();
    }
}

struct InlineKeys {
};
/// Stands for a field's key in HALFWISE_JSON, as in `(kInline, settings)`, where the member's own keys belong in the
/// enclosing object.
constexpr InlineKeys kInline;

template <JsonKey = JsonKey::Required, class Field>
void writeJsonField(OrderedJson& json, InlineKeys /*key*/, const Field& field)
{
    json.update(OrderedJson(field));
}

template <JsonKey = JsonKey::Required, class Accessor>
void readJsonField(const Json& json, InlineKeys /*key*/, const Accessor& field)
{
    json.get_to(field());
}

} // namespace halfwise

#define HALFWISE_JSON_WRITE_AS(key, member, ...)                                                                       \
    writeJsonField<__VA_OPT__(JsonKey::__VA_ARGS__)>(json, key, value.member);
#define HALFWISE_JSON_READ_AS(key, member, ...)                                                                        \
    readJsonField<__VA_OPT__(JsonKey::__VA_ARGS__)>(json, key, [&]() -> decltype(auto) { return (value.member); });
#define HALFWISE_JSON_WRITE(field) HALFWISE_JSON_WRITE_AS field
#define HALFWISE_JSON_READ(field) HALFWISE_JSON_READ_AS field

/// Defines a type's JSON from one list of fields, each as ("key", member) or ("key", member, a JsonKey's name):
///
///     HALFWISE_JSON(Batch, ("loss", loss), ("notes", notes, Defaulted), ("verdict", verdict()))
///
/// The library's NLOHMANN_DEFINE_TYPE macros take each key from its member's name, so renaming a member would change a
/// stored format. This macro walks the fields with the same machinery, and spells the keys out.
#define HALFWISE_JSON(Type, ...)                                                                                       \
    [[maybe_unused]] void to_json(OrderedJson& json, const Type& value)                                                \
    {                                                                                                                  \
        json = OrderedJson::object();                                                                                  \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HALFWISE_JSON_WRITE, __VA_ARGS__))                                    \
    }                                                                                                                  \
    HALFWISE_JSON_READER(Type, __VA_ARGS__)

/// Defines only the reading half of HALFWISE_JSON, for a type that C++ never writes.
#define HALFWISE_JSON_READER(Type, ...)                                                                                \
    [[maybe_unused]] void from_json(const Json& json, Type& value)                                                     \
    {                                                                                                                  \
        NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HALFWISE_JSON_READ, __VA_ARGS__))                                     \
    }

/// Defines a type's JSON by two expressions: `written` makes it from `value`, and `read` makes the value from `json`.
#define HALFWISE_JSON_AS(Type, written, read)                                                                          \
    void to_json(OrderedJson& json, const Type& value)                                                                 \
    {                                                                                                                  \
        json = (written);                                                                                              \
    }                                                                                                                  \
    void from_json(const Json& json, Type& value)                                                                      \
    {                                                                                                                  \
        value = (read);                                                                                                \
    }
