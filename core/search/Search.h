#pragma once

#include "core/analysis/FailureSites.h"
#include "core/base/Progress.h"
#include "core/search/ErrorModel.h"

namespace halfwise {

/// Runs the passes that a search asks for. The engine implements it.
class PlanEvaluator
{
public:
    struct Outcome {
        std::vector<OutputMetrics> batches;
        std::vector<std::vector<FailureSite>> failures; ///< Where the plan failed, for each batch.
        std::vector<PlanRepair> repairs;
    };

    virtual ~PlanEvaluator() = default;

    /// Measures how rounding each value moves the outputs in the batches [first, end), and adds that to `model`.
    virtual void probe(std::size_t first, std::size_t end, ErrorModel& model) = 0;
    /// Runs a plan on every batch. A plan that cannot run gets an infinite error.
    virtual Outcome run(const Plan& plan) = 0;
    /// Returns the most forward and backward passes that have run so far over any one batch.
    virtual std::size_t passes() const = 0;
};

/// Searches for a plan that meets the goal: estimates propose plans, and runs judge them. `start` supplies the pins.
/// `listener` is called with each plan that has been run.
SearchReport search(const Graph& graph, const Plan& start, const SearchOptions& options, PlanEvaluator& evaluator,
                    const CandidateListener& listener);

} // namespace halfwise
