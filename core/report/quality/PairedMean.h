#pragma once

#include <array>
#include <cstdint>

namespace halfwise {

/// A sample's part in a metric: its sums under the plan and the reference, and the count that they are divided by, such
/// as its tokens.
struct SampleFigures {
    double plan = 0;
    double reference = 0;
    double weight = 0;
};

/// The means of a metric under a plan and the reference, with an interval for their difference, in constant memory.
/// The tokens of a sample are not independent, so the interval is that of a ratio of sums over the samples.
class PairedMean
{
public:
    void add(const SampleFigures& sample);

    double plan() const { return m_sums.plan / m_sums.weight; }
    double reference() const { return m_sums.reference / m_sums.weight; }
    /// Returns the 95% interval of `plan() - reference()`, which is unbounded for fewer than two samples.
    /// With `countsAnswers`, one more answer is taken to have changed, as in Agresti and Min's interval for paired
    /// shares. A few samples with no change would otherwise give an interval of no width.
    std::array<double, 2> interval(bool countsAnswers) const;

private:
    SampleFigures m_sums;
    std::uint64_t m_count = 0;
    // Welford's running means and co-moments of the samples' differences and weights.
    double m_difference = 0;
    double m_weight = 0;
    double m_differenceSquares = 0;
    double m_weightSquares = 0;
    double m_products = 0;
};

} // namespace halfwise
