#pragma once

#include "core/plan/CheckedPlan.h"
#include "core/report/RunReport.h"
#include "core/report/SearchOptions.h"

#include <functional>
#include <span>

namespace halfwise {

/// How near a plan came to the reference on some batches: the worst error, and the means of the rest.
struct Closeness {
    std::size_t batches = 1;
    double error = 0;
    std::optional<double> loss;
    std::optional<double> referenceLoss;
    std::optional<double> agreement;  ///< the share of predictions with the reference's top class
    std::optional<double> divergence; ///< Kullback-Leibler, of the plan's distribution from the reference's, in nats

    static Closeness over(std::span<const Closeness> batches);
    /// Such as "error 0.0013, loss 2.1 (reference 2.1), top-1 agreement 100%".
    std::string summary() const;
    OrderedJson toJson() const;
};

struct WideModule {
    std::string path;
    DType dtype = DType::Fp32;
    std::uint64_t bytes = 0; ///< of its own tensors
    std::string reason;
};

/// A plan that a search has run.
struct Candidate {
    std::optional<DType> plain; ///< if it is all in this dtype, apart from the pins
    std::vector<Rule> rules;
    std::uint64_t bytes = 0;
    std::vector<Closeness> batches;
    std::vector<PlanRepair> repairs;
    std::vector<WideModule> wide; ///< in the order of the tree

    double error() const { return Closeness::over(batches).error; }
    /// Such as "plain fp16" or "12 wide modules".
    std::string label() const;
    /// With the pins and the training settings of the plan that the search started from.
    CheckedPlan planAfter(const Plan& start) const;
    OrderedJson toJson() const;
    static Candidate fromJson(const Json& json);
};

using CandidateListener = std::function<void(const Candidate&)>;

struct SearchReport {
    static constexpr std::size_t kMaxPasses = 30;

    SearchOptions options;
    std::vector<Candidate> tried;
    std::optional<std::size_t> best; ///< among those tried; absent until the search has ended
    bool met = false;
    std::size_t passes = 0;  ///< forward and backward, over the batch that had the most
    std::size_t heldOut = 0; ///< the last so many batches had no say in the choice
    std::vector<std::string> notes;
    Verification verification;

    const Candidate& chosen() const { return tried.at(best.value()); }
    bool passesGoal(const Candidate& candidate) const
    {
        return options.goal.isMetBy(candidate.error(), candidate.bytes);
    }
    std::string verdict() const;
    /// A line for the batches that chose the plan, and one for those held out.
    std::vector<std::string> evidence(const Candidate& candidate) const;

    OrderedJson toJson() const;
    static SearchReport fromJson(const Json& json);
};

} // namespace halfwise
