#include "core/report/quality/PairedMean.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// Returns the 97.5% quantile of Student's distribution: from a table, and then by its expansion about the normal one.
double studentQuantile(std::uint64_t freedom)
{
    constexpr std::array kFirst{12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646};
    if (freedom <= kFirst.size())
        return kFirst.at(freedom - 1);
    const double x = 1 / static_cast<double>(freedom);
    return 1.959964 + x * (2.372271 + x * (2.822499 + x * 2.555850));
}

} // namespace

void PairedMean::add(const SampleFigures& sample)
{
    if (sample.plan == 0 && sample.reference == 0 && sample.weight == 0)
        return;
    m_sums = {m_sums.plan + sample.plan, m_sums.reference + sample.reference, m_sums.weight + sample.weight};
    const auto count = static_cast<double>(++m_count);
    const double difference = sample.plan - sample.reference;
    const double differenceStep = difference - m_difference;
    const double weightStep = sample.weight - m_weight;
    m_difference += differenceStep / count;
    m_weight += weightStep / count;
    m_differenceSquares += differenceStep * (difference - m_difference);
    m_weightSquares += weightStep * (sample.weight - m_weight);
    m_products += differenceStep * (sample.weight - m_weight);
}

std::array<double, 2> PairedMean::interval(bool countsAnswers) const
{
    if (m_count < 2)
        return {-HUGE_VAL, HUGE_VAL};
    const auto count = static_cast<double>(m_count);
    const double ratio = m_difference / m_weight;
    const double residuals = m_differenceSquares - 2 * ratio * m_products + ratio * ratio * m_weightSquares;
    const double variance = (std::max(residuals, 0.0) + (countsAnswers ? 1 : 0)) / (count - 1) / count;
    const double margin = studentQuantile(m_count - 1) * std::sqrt(variance) / m_weight;
    return {ratio - margin, ratio + margin};
}

} // namespace halfwise
