#pragma once

#include "core/report/StepDetail.h"
#include "core/report/TrainOptions.h"

#include <functional>

namespace halfwise {

/// One point of the curves. Gradient norms are without the loss scale.
struct StepSummary {
    double loss = 0;
    std::optional<double> referenceLoss;
    double lossScale = 1;
    double gradientNorm = 0;
    std::optional<double> referenceGradientNorm;
    bool skipped = false;
    double seconds = 0; ///< since the step before, with the reference's
};

/// One module over the steps so far, until the weights were spoilt.
struct ModuleTotals {
    std::string path;
    std::optional<DType> gradientDType;
    std::optional<double> largestGradient; ///< without the loss scale
    std::optional<double> flushedShare;
    std::optional<double> lostShare;
};

/// What the steps so far come to. Its size does not depend on their number.
struct TrainingOutcome {
    std::string device;
    std::vector<Finding> findings; ///< in the order of their moments
    /// What first made the loss or the weights inf or NaN.
    std::optional<Finding> breakdown;
    ScaleAdvice advice;
    std::vector<ModuleTotals> modules;
    std::vector<std::string> notes;

    OrderedJson toJson() const;
    static TrainingOutcome fromJson(const Json& json);
};

/// What the engine sends after each step. With the steps before it, it makes a whole report.
struct TrainingStep {
    StepSummary summary;
    StepDetail detail;
    TrainingOutcome outcome;

    OrderedJson toJson() const;
    static TrainingStep fromJson(const Json& json);
};

using StepListener = std::function<void(TrainingStep&)>;

/// A trial training run, finished or not.
struct TrainingReport {
    Plan plan;
    TrainOptions options;
    std::vector<StepSummary> steps;
    TrainingOutcome outcome;

    bool isComplete() const { return steps.size() >= options.recipe.steps; }
    std::vector<std::size_t> skippedSteps() const;
    std::optional<std::size_t> firstNonFiniteLoss() const;
    const Finding* firstError() const { return firstErrorIn(outcome.findings); }
    /// The first of the errors, or else of the warnings. Null if there is neither.
    const Finding* gravest() const;
    Severity gravity() const;

    /// Such as "fp16, master weights, dynamic scale", for a legend.
    std::string label() const;
    /// Such as "50 steps of AdamW at a learning rate of 0.001 on cuda:0".
    std::string circumstances() const;
    const std::vector<std::string>& notes() const { return outcome.notes; }
    /// A sentence or two, which name the step, the module and the phase of a breakdown.
    std::string verdict() const;

    /// What `halfwise train --json` prints.
    OrderedJson toJson() const;
};

/// The names are those of the JSON and of a record.
template <class Summary, class Visit>
void forEachCurve(Summary& step, const Visit& visit)
{
    visit("loss", step.loss);
    visit("reference_loss", step.referenceLoss);
    visit("scale", step.lossScale);
    visit("gradient_norm", step.gradientNorm);
    visit("reference_gradient_norm", step.referenceGradientNorm);
    visit("step_seconds", step.seconds);
}

} // namespace halfwise
