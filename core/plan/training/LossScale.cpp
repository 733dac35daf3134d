#include "core/plan/training/LossScale.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/numeric/DType.h"

namespace halfwise {
namespace {

constexpr double kFirstDynamicScale = 65536;

} // namespace

LossScale LossScale::parse(std::string_view text)
{
    const std::string word = lowerCase(trimmed(text));
    if (word == "none")
        return {};
    if (word == "dynamic")
        return {Kind::Dynamic, kFirstDynamicScale};
    const double value = parseNumber(word).value_or(0);
    if (const FloatLimits single = limitsOf(DType::Fp32); !(value >= single.smallestNormal && value <= single.largest))
        throw badInput("'{}' is no loss scale. Use none, dynamic, or a positive number that fits fp32, such as 1024.",
                       text);
    return {Kind::Static, value};
}

std::string LossScale::text() const
{
    return kind == Kind::None ? "none" : kind == Kind::Dynamic ? "dynamic" : fmt::format("{}", value);
}

} // namespace halfwise
