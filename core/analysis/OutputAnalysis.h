#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Beyond this error, a finite output is worth a warning, and beyond the second it is wrong.
constexpr double kDoubtfulOutputError = 0.1;
constexpr double kWrongOutputError = 0.5;

/// Sums up each of a model's outputs over the batches, and judges the floating ones.
class OutputAnalysis
{
public:
    void add(const MeasuredPass& pass);

    std::vector<OutputReport> outputs() const;
    /// Over all batches so far. Null unless the output is an integer or boolean one.
    const IntegerDifference* integersOf(const std::string& name) const;
    /// A `result_wrong` for the outputs that are finite and far off, if there are any.
    std::optional<Finding> wrongResult() const;

private:
    struct Output {
        OutputReport report;
        std::optional<IntegerDifference> integers;
        std::optional<double> finiteError; ///< the worst of the batches in which it has no new inf or NaN
        std::string reshaped;
        std::uint64_t values = 0;
    };

    std::vector<Output> m_outputs;
};

/// A `reference_nonfinite` with the step at which it begins, if the reference's outputs hold NaN or +inf.
std::optional<std::pair<Finding, std::size_t>> findInvalidReference(const MeasuredPass& pass, const ModuleTree& tree);

} // namespace halfwise
