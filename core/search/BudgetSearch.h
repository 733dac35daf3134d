#pragma once

#include "core/report/HarmReport.h"
#include "core/search/Search.h"

namespace halfwise {

/// Runs the passes that a search within a budget asks for. The engine implements it.
class BudgetEvaluator : public PlanEvaluator
{
public:
    virtual HarmReport estimate(const Plan& plan, const std::vector<LowBitFormat>& formats) = 0;
    /// Makes these plans ready to run, which gives them GPTQ's codes. Returns the digest of the batches.
    virtual std::string prepare(std::span<Plan> plans) = 0;
};

/// Picks a low-bit format for each linear layer, so that the export fits `SearchGoal::maxBytes` with the least harm.
/// Estimates propose plans, and runs judge them beside the best single formats. `start` supplies the pins and the
/// rounding. `listener` is called with each plan that has been run.
SearchReport searchWithinBudget(const ModuleTree& tree, const Plan& start, const SearchOptions& options,
                                BudgetEvaluator& evaluator, const CandidateListener& listener);

} // namespace halfwise
