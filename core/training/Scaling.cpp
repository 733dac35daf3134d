#include "core/training/Scaling.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/numeric/DType.h"

namespace halfwise {
namespace {

constexpr int kStepsToGrow = 2000;

/// Other batches reach other values, and so do the sums inside an operation.
constexpr double kScaleHeadroom = 2;
constexpr double kLargestAdvised = 0x1p24;

} // namespace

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

void ScaleAdvisor::add(const Statistics& values, double scale, bool areWhole)
{
    if (scale == 0) // a dynamic scale that was halved for ever
        return;
    m_peak = std::max(m_peak, values.absMax() / scale);
    if (!areWhole)
        return;
    ExponentHistogram exponents = ExponentHistogram::of(values.exponents);
    exponents.first -= std::ilogb(scale);
    m_exponents.merge(exponents);
}

void ScaleAdvisor::noteStep(double scale, bool gradientsAreFinite)
{
    double& least = gradientsAreFinite ? m_leastPassed : m_leastFailed;
    least = std::min(least, scale);
}

ScaleAdvice ScaleAdvisor::advice() const
{
    if (m_failsAtAnyScale)
        return {std::nullopt,
                "No loss scale can be recommended, since the backward pass makes inf or NaN at every scale."};
    if (!m_usesFp16)
        return {std::nullopt, "No gradient passes through fp16, so no loss scale is needed."};
    if (m_peak == 0)
        return {std::nullopt,
                "No loss scale can be recommended, since no step showed finite gradients other than zero."};

    const FloatLimits half = limitsOf(DType::Fp16);
    const double scale = std::min(kLargestAdvised, std::ldexp(1, std::ilogb(half.largest / kScaleHeadroom / m_peak)));
    if (scale >= m_leastFailed && m_leastPassed > 0 && m_leastPassed < m_leastFailed)
        return {m_leastPassed,
                fmt::format("Recommended loss scale: {}, at which the steps passed. The histogram allows {}, "
                            "but something inside an operation overflowed at {}.",
                            m_leastPassed, scale, m_leastFailed)};
    if (scale >= m_leastFailed)
        return {std::nullopt, fmt::format("No loss scale can be recommended. The histogram allows {}, and the backward "
                                          "pass made inf or NaN at {} all the same.",
                                          scale, m_leastFailed)};

    const auto flushedAt = [&](double factor) {
        const auto flushed = static_cast<double>(m_exponents.below(half.smallestSubnormal / 2 / factor));
        return formatPercent(flushed / static_cast<double>(m_exponents.total()));
    };
    const std::string gain = m_exponents.counts.empty()
                                 ? ""
                                 : fmt::format(" With it {} of the gradients flush to zero, and with no scale {}.",
                                               flushedAt(scale), flushedAt(1));
    return {
        scale,
        fmt::format("Recommended loss scale: {}, which keeps the largest gradient ({}) below half of fp16's limit.{}",
                    scale, formatNumber(m_peak), gain)};
}

} // namespace halfwise
