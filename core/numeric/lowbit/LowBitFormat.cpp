#include "core/numeric/lowbit/LowBitFormat.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <algorithm>
#include <charconv>

namespace halfwise {
namespace {

using Element = LowBitFormat::Element;
using Scaling = LowBitFormat::Scaling;

constexpr std::string_view kInputsSuffix = "+a";
constexpr std::string_view kAsymmetricSuffix = "_asym";

struct FloatFormat {
    std::string_view name;
    LowBitFormat format;
    std::string_view scales;
};

constexpr std::array<FloatFormat, 6> kFloatFormats{{
    {"fp8_tensor", {8, Element::E4M3, Scaling::Tensor}, "one scale for the tensor"},
    {"fp8_channel", {8, Element::E4M3, Scaling::Channel}, "a scale for each row"},
    {"fp8_block", {8, Element::E4M3, Scaling::Block, LowBitFormat::kBlockSide}, "a scale for each 128 × 128 values"},
    {"mxfp8", {8, Element::E4M3, Scaling::Mx, 32}, "a power of 2 for each 32 values"},
    {"mxfp4", {4, Element::E2M1, Scaling::Mx, 32}, "a power of 2 for each 32 values"},
    {"nvfp4", {4, Element::E2M1, Scaling::Nv, 16}, "an fp8 scale for each 16 values"},
}};

const FloatFormat* floatRowOf(const LowBitFormat& format)
{
    const auto* row = std::ranges::find(kFloatFormats, format.weightsOnly(), &FloatFormat::format);
    return row == kFloatFormats.end() ? nullptr : row;
}

bool takeSuffix(std::string_view& name, std::string_view suffix)
{
    const bool has = name.ends_with(suffix);
    name.remove_suffix(has ? suffix.size() : 0);
    return has;
}

std::optional<LowBitFormat> integerFormatNamed(std::string_view name)
{
    if (name.size() < 4 || !name.starts_with("int") || name[3] < '2' || name[3] > '8')
        return std::nullopt;
    LowBitFormat format{static_cast<std::uint8_t>(name[3] - '0')};
    name.remove_prefix(4);
    if (name == "_channel")
        return format;
    format.scaling = Scaling::Group;
    format.isAsymmetric = takeSuffix(name, kAsymmetricSuffix);
    if (!name.starts_with("_g") || name.starts_with("_g0"))
        return std::nullopt;
    const auto [end, failure] = std::from_chars(name.data() + 2, name.data() + name.size(), format.group);
    return failure == std::errc() && end == name.data() + name.size() ? std::optional(format) : std::nullopt;
}

} // namespace

std::optional<LowBitFormat> LowBitFormat::named(std::string_view text)
{
    const std::string lowered = lowerCase(trimmed(text));
    std::string_view name = lowered;
    const bool withInputs = takeSuffix(name, kInputsSuffix) || name == "fp8";
    name = name == "int8" ? "int8_channel" : name == "int4" ? "int4_g128_asym" : name == "fp8" ? "fp8_channel" : name;
    const auto* row = std::ranges::find(kFloatFormats, name, &FloatFormat::name);
    std::optional<LowBitFormat> format = row == kFloatFormats.end() ? integerFormatNamed(name) : row->format;
    if (format)
        format->roundsInputs = withInputs;
    return format;
}

LowBitFormat LowBitFormat::parse(std::string_view text)
{
    if (const std::optional<LowBitFormat> format = named(text))
        return *format;
    throw badInput("'{}' is no low-bit format. Use {}.", text, kNames);
}

std::vector<LowBitFormat> LowBitFormat::parseList(std::string_view text)
{
    std::vector<LowBitFormat> formats;
    for (std::size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
        end = std::min(text.find(',', start), text.size());
        const std::string_view name = trimmed(text.substr(start, end - start));
        if (name.empty() && (end < text.size() || !formats.empty()))
            continue;
        if (const LowBitFormat format = parse(name); std::ranges::count(formats, format) == 0)
            formats.push_back(format);
    }
    return formats;
}

std::string LowBitFormat::name() const
{
    const std::string_view inputs = roundsInputs ? kInputsSuffix : "";
    if (const FloatFormat* row = floatRowOf(*this))
        return fmt::format("{}{}", row->name, inputs);
    return fmt::format("{}{}_{}{}{}", element == Element::Integer ? "int" : "fp", bits,
                       group == 0 ? "channel" : fmt::format("g{}", group), isAsymmetric ? kAsymmetricSuffix : "",
                       inputs);
}

std::string LowBitFormat::description() const
{
    const FloatFormat* row = floatRowOf(*this);
    const std::string scales = row ? std::string(row->scales)
                                   : fmt::format("a scale{} for each {}", isAsymmetric ? " and a zero point" : "",
                                                 group == 0 ? "row" : fmt::format("{} values", group));
    return fmt::format("{}-bit {} with {}: {} bits a weight.{}", bits,
                       element == Element::Integer ? "integers" : "floats", scales, formatNumber(bitsPerValue()),
                       roundsInputs ? " The layer's input is quantised too." : "");
}

LowBitFormat LowBitFormat::weightsOnly() const
{
    LowBitFormat format = *this;
    format.roundsInputs = false;
    return format;
}

LowBitFormat LowBitFormat::ofInputs() const
{
    if (unpacksToBf16())
        return weightsOnly();
    return scaling == Scaling::Block ? LowBitFormat{8, element, Scaling::Group, group} : LowBitFormat{8, element};
}

double LowBitFormat::bitsPerValue() const
{
    if (group == 0 || scaling == Scaling::Block)
        return bits;
    return bits + ((unpacksToBf16() ? 8.0 : 16.0) + (isAsymmetric ? bits : 0)) / group;
}

} // namespace halfwise
