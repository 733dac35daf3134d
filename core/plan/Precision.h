#pragma once

#include "core/base/Json.h"
#include "core/numeric/DType.h"

namespace halfwise {

/// What a plan's rule assigns to a module: today, only the dtype that the module computes in. A future number format
/// for its weights or its inputs belongs here too.
struct Precision {
    constexpr Precision(DType dtype) : compute(dtype) {} // NOLINT(google-explicit-constructor): a dtype is a precision

    DType compute;

    /// Returns the precision's name, such as "fp16", which `parse` reads and which rules, lanes and plan files show.
    std::string_view name() const { return dtypeName(compute); }
    /// Reads a precision as people type it, or throws an error that lists the choices.
    static Precision parse(std::string_view text) { return parsePlanDType(text); }

    friend bool operator==(const Precision&, const Precision&) = default;
    friend bool operator<(const Precision& left, const Precision& right) { return left.compute < right.compute; }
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
    char key;            ///< The keyboard key that gives this precision to the selected modules.
    std::uint32_t color; ///< The precision's colour as 0xRRGGBB, from a palette safe for colour-blind readers.
    int terminalColor;   ///< The precision's colour as the nearest of a terminal's 256 colours.
};

/// The styles of the window's lanes, one column for each precision, from left to right.
inline constexpr std::array<LaneStyle, 4> kLanes{{
    {DType::Fp16, '1', 0xE69F00, 172},
    {DType::Bf16, '2', 0x009E73, 36},
    {DType::Fp32, '3', 0x2C86C7, 32},
    {DType::Fp64, '4', 0xCC79A7, 175},
}};

/// Returns the row of `kLanes` for a precision, or null for one that has no lane, such as an integer dtype.
constexpr const LaneStyle* laneOf(Precision precision)
{
    for (const LaneStyle& lane : kLanes) {
        if (lane.precision == precision)
            return &lane;
    }
    return nullptr;
}

} // namespace halfwise
