#pragma once

#include "core/plan/CheckedPlan.h"
#include "core/report/RunReport.h"
#include "core/report/options/SearchOptions.h"
#include "core/report/quality/EvaluationReport.h"

#include <functional>
#include <span>

namespace halfwise {

/// How close a plan's outputs came to the reference's on some batches: the worst error, and the means of the other
/// metrics.
struct OutputMetrics {
    std::size_t batches = 1;
    double error = 0;
    std::optional<double> loss;
    std::optional<double> referenceLoss;
    std::optional<double> agreement;  ///< The share of predictions that have the reference's top class.
    std::optional<double> divergence; ///< The KL divergence of the predictions from the reference's, in nats.

    static OutputMetrics over(std::span<const OutputMetrics> batches);
    /// Returns the metrics as text, such as "error 0.0013, loss 2.1 (reference 2.1), top-1 agreement 100%".
    std::string summary() const;
};

/// A module that a search keeps out of the target dtype, with the reason.
struct WideModule {
    std::string path;
    DType dtype = DType::Fp32;
    std::uint64_t bytes = 0; ///< The bytes of the module's tensors, without its children's.
    std::string reason;
};

/// A plan that a search has run.
struct Candidate {
    std::optional<Precision> plain; ///< The one dtype or format of all that is not pinned, if the plan has only one.
    std::vector<Rule> rules;
    std::uint64_t bytes = 0;
    std::vector<OutputMetrics> batches;
    std::vector<PlanRepair> repairs;
    std::vector<WideModule> wide;               ///< The modules that are not in the target dtype, in tree order.
    std::optional<EvaluationReport> evaluation; ///< Present if the goal has a measure, and the plan was judged by it.

    // Only a search within a budget sets the members from here on.
    std::map<std::string, std::uint64_t> formats; ///< The bytes in each low-bit format, by its name.
    std::vector<std::string> runtimes;            ///< What loads the export, as `runtimesFor` names it.
    std::optional<double> estimate;               ///< What `harm` was expected to be with rounding to nearest.
    std::optional<Calibration> calibration;       ///< Present if the plan rounds by GPTQ.

    double error() const { return OutputMetrics::over(batches).error; }
    std::optional<double> errorIfRun() const { return batches.empty() ? std::nullopt : std::optional(error()); }
    /// Returns the mean KL divergence or, for a model without scores, the error. It is infinite if the error is.
    double harm() const;
    /// Has the candidate round as `start` does, on the samples that have this digest.
    void calibrateOn(const Plan& start, const std::string& digest);
    /// Returns the metrics of the evaluation, or null.
    OrderedJson metricsJson() const;
    /// Returns a short name for the candidate, such as "plain fp16", "12 wide modules" or "4 to 8 bits".
    std::string label() const;
    /// Returns the candidate as a plan, with the pins and the training settings of the plan that the search started
    /// from.
    CheckedPlan planAfter(const Plan& start) const;
};
HALFWISE_DECLARE_JSON(Candidate);

using CandidateListener = std::function<void(const Candidate&)>;

/// The plans that a search has run, and which of them won. Only a search that has ended converts to JSON.
struct SearchReport {
    static constexpr std::size_t kMaxPasses = 30;

    SearchOptions options;
    std::vector<Candidate> tried;
    std::optional<std::size_t> best; ///< The winner's index in `tried`, once the search has ended.
    bool met = false;
    std::size_t passes = 0;  ///< The most forward and backward passes that the search made over any one batch.
    std::size_t heldOut = 0; ///< How many of the last batches were not used to choose the plan.
    std::vector<std::string> notes;
    Verification verification;
    /// For a goal with requirements: plans that have not been run, from the next wider than the winner to all in fp32.
    std::vector<Candidate> ladder;
    /// For a search within a budget: the best plan by the estimates at each of several sizes. They have not been run.
    std::vector<Candidate> frontier;

    const Candidate& chosen() const { return tried.at(best.value()); }
    bool passesGoal(const Candidate& candidate) const
    {
        return options.goal.isMetBy(candidate.error(), candidate.bytes) &&
               (!candidate.evaluation || candidate.evaluation->passes());
    }
    std::string verdict() const;
    /// Returns a sentence on a plan's metrics over the batches that the search used, and one over any held-out batches.
    std::vector<std::string> evidence(const Candidate& candidate) const;
};
HALFWISE_DECLARE_JSON(SearchReport);

} // namespace halfwise
