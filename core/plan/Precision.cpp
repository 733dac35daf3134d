#include "core/plan/Precision.h"

#include "core/base/Error.h"

#include <algorithm>

namespace halfwise {

std::string Precision::name() const
{
    const std::optional<LowBitFormat> lowBit = format();
    return lowBit ? lowBit->name() : std::string(dtypeName(std::get<DType>(m_value)));
}

Precision Precision::parse(std::string_view text)
{
    if (const std::optional<LowBitFormat> format = LowBitFormat::named(text))
        return *format;
    try {
        return parsePlanDType(text);
    } catch (const Error&) {
        throw badInput("'{}' is not a dtype or a format that a plan can assign. Use fp16, bf16, fp32 or fp64, or for "
                       "linear layers {}.",
                       text, LowBitFormat::kNames);
    }
}

std::optional<Precision> Precision::named(std::string_view name)
{
    if (const std::optional<DType> dtype = dtypeFromName(name))
        return *dtype;
    const std::optional<LowBitFormat> format = LowBitFormat::named(name);
    return format && format->name() == name ? std::optional<Precision>(*format) : std::nullopt;
}

std::optional<LaneStyle> laneOf(Precision precision)
{
    if (const std::optional<LowBitFormat> format = precision.format()) {
        constexpr std::array<std::pair<std::uint32_t, int>, 7> kByBits{{{0x8C564B, 95},
                                                                        {0xB5446E, 131},
                                                                        {0xD55E00, 166},
                                                                        {0x999933, 100},
                                                                        {0x44AA99, 73},
                                                                        {0x56A0D3, 74},
                                                                        {0x8866CC, 98}}};
        const auto [color, terminalColor] = kByBits.at(format->bits - 2U);
        return LaneStyle{precision, 0, color, terminalColor};
    }
    const auto* lane = std::ranges::find(kLanes, precision, &LaneStyle::precision);
    return lane == kLanes.end() ? std::nullopt : std::optional(*lane);
}

} // namespace halfwise
