#pragma once

#include "core/engine/exec/Executor.h"
#include "core/engine/measure/Comparison.h"

namespace halfwise {

/// A pass under the plan in which every module gets the reference's values: its arguments, and its children's results.
/// So what differs in its own results comes from its own code, tensors and casts.
class OwnErrors
{
public:
    OwnErrors(Executor planned, const Scanner::Factory& scanner) : m_planned(std::move(planned)), m_distances(scanner)
    {
    }

    /// Runs up to and through the boundary `step`, at which the reference hands over these values.
    void cross(std::size_t step, const Executor::Passed& reference);
    /// By the step that leaves each call. Empty if the model's code could not go on from the reference's values.
    std::map<std::size_t, double> collect();

private:
    Executor m_planned;
    Distances m_distances;
    bool m_hasFailed = false;
};

} // namespace halfwise
