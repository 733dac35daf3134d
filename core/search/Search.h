#pragma once

#include "core/analysis/Faults.h"
#include "core/base/Progress.h"
#include "core/search/ErrorModel.h"

namespace halfwise {

/// The passes that a search asks for.
class PlanEvaluator
{
public:
    struct Outcome {
        std::vector<Closeness> batches;
        std::vector<std::vector<Fault>> faults; ///< by batch
        std::vector<PlanRepair> repairs;
    };

    virtual ~PlanEvaluator() = default;

    /// Adds the batches from `first` up to `end` to the model.
    virtual void probe(std::size_t first, std::size_t end, ErrorModel& model) = 0;
    /// One pass over every batch. A plan that cannot run has an infinite error.
    virtual Outcome run(const Plan& plan) = 0;
    /// So far, over the batch that has had the most.
    virtual std::size_t passes() const = 0;
};

/// Lets the estimates propose plans and the runs judge them. `start` has the pins. The listener hears of each run.
SearchReport search(const Graph& graph, const Plan& start, const SearchOptions& options, PlanEvaluator& evaluator,
                    const CandidateListener& listener);

} // namespace halfwise
