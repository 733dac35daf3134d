#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/findings/Verdict.h"

namespace halfwise {

/// Sums up each of a model's outputs over the batches of a run.
class OutputStatistics
{
public:
    struct Output {
        OutputReport report;
        std::optional<IntegerDifference> integers; ///< How an integer or boolean output differs from the reference.
        std::optional<double> finiteError;         ///< The output's worst error in batches without new inf or NaN.
        std::string reshaped;                      ///< How the output's shape differs from the reference's, or empty.
        std::uint64_t values = 0;
    };

    void add(const MeasuredPass& pass);

    const std::vector<Output>& all() const { return m_outputs; }
    std::vector<OutputReport> outputs() const;
    /// Returns how an integer or boolean output differs from the reference's so far, or null for any other output.
    const IntegerDifference* integersOf(const std::string& name) const;

private:
    std::vector<Output> m_outputs;
};

} // namespace halfwise
