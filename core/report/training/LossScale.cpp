#include "core/report/training/LossScale.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/numeric/DType.h"

namespace halfwise {
namespace {

constexpr double kFirstDynamicScale = 65536;
constexpr int kStepsToGrow = 2000;

/// Other batches reach other values, and so do the sums inside an operation.
constexpr double kHeadroom = 2;
constexpr double kLargestAdvised = 0x1p24;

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

bool LossScaler::admits(bool gradientsAreFinite)
{
    if (m_kind == LossScale::Kind::Dynamic && !gradientsAreFinite) {
        m_scale /= 2;
        m_goodSteps = 0;
    } else if (m_kind == LossScale::Kind::Dynamic && ++m_goodSteps == kStepsToGrow) {
        m_scale = std::isfinite(m_scale * 2) ? m_scale * 2 : m_scale;
        m_goodSteps = 0;
    }
    return gradientsAreFinite || m_kind == LossScale::Kind::None;
}

void ScaleAdvisor::add(const Statistics& values, double scale)
{
    if (scale == 0) // a dynamic scale that was halved for ever
        return;
    ExponentHistogram exponents = ExponentHistogram::of(values.exponents);
    exponents.first -= std::ilogb(scale);
    m_exponents.merge(exponents);
    m_peak = std::max(m_peak, values.absMax() / scale);
}

ScaleAdvisor::Advice ScaleAdvisor::advice() const
{
    if (!m_usesFp16)
        return {std::nullopt, "No gradient passes through fp16, so no loss scale is needed."};
    if (m_peak == 0)
        return {std::nullopt,
                "No loss scale can be recommended, since no step showed finite gradients other than zero."};

    const FloatLimits half = limitsOf(DType::Fp16);
    const double scale = std::min(kLargestAdvised, std::ldexp(1, std::ilogb(half.largest / kHeadroom / m_peak)));
    const auto flushedAt = [&](double factor) {
        const auto flushed = static_cast<double>(m_exponents.below(half.smallestSubnormal / 2 / factor));
        return formatPercent(flushed / static_cast<double>(m_exponents.total()));
    };
    return {scale, fmt::format("Recommended loss scale: {}. It keeps the largest gradient, {}, below half of fp16's "
                               "limit, and {} of the gradients' values flush to zero, against {} with no scale.",
                               scale, formatNumber(m_peak), flushedAt(scale), flushedAt(1))};
}

} // namespace halfwise
