#pragma once

#include "core/base/Json.h"
#include "core/numeric/lowbit/LowBitFormat.h"

#include <variant>

namespace halfwise {

/// What a plan's rule assigns: the dtype that modules compute in, or a low-bit format for their linear layers.
class Precision
{
public:
    // NOLINTBEGIN(google-explicit-constructor): a dtype is a precision, and so is a format
    constexpr Precision(DType dtype) : m_value(dtype) {}
    constexpr Precision(LowBitFormat format) : m_value(format) {}
    // NOLINTEND(google-explicit-constructor)

    constexpr std::optional<DType> dtype() const { return alternative<DType>(); }
    constexpr std::optional<LowBitFormat> format() const { return alternative<LowBitFormat>(); }

    /// Returns the precision's name, such as "fp16", which `parse` reads and which rules, lanes and plan files show.
    std::string name() const;
    /// Reads a precision as people type it, or throws an error that lists the choices.
    static Precision parse(std::string_view text);
    /// Returns the precision whose `name` is exactly this text, if there is one.
    static std::optional<Precision> named(std::string_view name);

    friend bool operator==(const Precision&, const Precision&) = default;
    /// Sorts the dtypes before the formats, and each of the two from narrow to wide.
    friend bool operator<(const Precision& left, const Precision& right) { return left.m_value < right.m_value; }

private:
    template <class Alternative>
    constexpr std::optional<Alternative> alternative() const
    {
        const auto* held = std::get_if<Alternative>(&m_value);
        return held ? std::optional(*held) : std::nullopt;
    }

    std::variant<DType, LowBitFormat> m_value;
};

/// Converts a precision to and from JSON, as its name. Reading an unknown name throws a bad-input error.
template <>
struct JsonSerializer<Precision> {
    // NOLINTBEGIN(readability-identifier-naming): the JSON library's names
    static void to_json(auto& json, const Precision& precision) { json = precision.name(); }
    static Precision from_json(const auto& json) { return Precision::parse(json.template get<std::string>()); }
    // NOLINTEND(readability-identifier-naming)
};

/// How the window and the terminal present one precision.
struct LaneStyle {
    Precision precision;
    char key;            ///< The keyboard key that gives this precision to the selected modules, or 0.
    std::uint32_t color; ///< The precision's colour as 0xRRGGBB, from a palette safe for colour-blind readers.
    int terminalColor;   ///< The precision's colour as the nearest of a terminal's 256 colours.
};

/// The styles of the lanes that the window always has, one for each of `kPlanDTypes`, from left to right.
inline constexpr std::array<LaneStyle, 4> kLanes{{
    {DType::Fp16, '1', 0xE69F00, 172},
    {DType::Bf16, '2', 0x009E73, 36},
    {DType::Fp32, '3', 0x2C86C7, 32},
    {DType::Fp64, '4', 0xCC79A7, 175},
}};

/// Returns the style of a precision, or nothing for one that can have no lane, such as an integer dtype. Formats with
/// the same number of bits share a colour.
std::optional<LaneStyle> laneOf(Precision precision);

} // namespace halfwise
