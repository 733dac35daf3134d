#pragma once

#include "core/report/StepDetail.h"
#include "core/report/options/TrainOptions.h"

#include <functional>

namespace halfwise {

/// One training step's point on the curves of loss, scale and gradient norm. Gradient norms are without the loss scale.
struct StepSummary {
    std::size_t step = 0;
    double loss = 0;
    std::optional<double> referenceLoss;
    double lossScale = 1;
    double gradientNorm = 0;
    std::optional<double> referenceGradientNorm;
    bool skipped = false;
    bool hasLoss = true; ///< False for a step of a watched program that has no backward pass.
    double seconds = 0;  ///< The duration of this training step, including the reference's.
};

/// One module's totals over the training steps so far, or until inf or NaN reached the weights.
struct ModuleTotals {
    std::string path;
    std::optional<DType> gradientDType;
    std::optional<double> largestGradient; ///< The largest magnitude of a gradient, without the loss scale.
    std::optional<double> flushedShare;
    std::optional<double> lostShare;
};

/// What is known of a program that runs under `halfwise watch`.
struct WatchedProgram {
    bool isRunning = true;
    std::string watcher; ///< The process that writes the record, as "host:id".
    /// The program's exit status as a shell has it. Absent while it runs, or if the watcher has been killed.
    std::optional<int> exitStatus;
    std::string signal; ///< The description of the signal that killed the program, if one did.
    std::size_t skippedSteps = 0;
    std::size_t ranks = 0;
    std::size_t every = 1; ///< The operators of one step in so many are watched.
    std::string effect;    ///< A sentence on the harm that the breakdown did.
    std::string snapshot;  ///< The absolute path of the snapshot, if there is one.
    std::string failure;   ///< Why the probe stopped, if it did.
};

/// The note of a watched program that Halfwise itself has ended.
inline constexpr const char* kStoppedOnFaultNote = "--stop-on-fault has ended the program.";

/// The findings and totals of a training run so far. Its size does not grow with the number of steps.
struct TrainingOutcome {
    std::string device;
    std::vector<Finding> findings; ///< The findings, by the training step and phase at which each first showed.
    /// The finding that first made the loss or the weights inf or NaN, if any did.
    std::optional<Finding> breakdown;
    ScaleAdvice advice;
    std::vector<ModuleTotals> modules;
    std::vector<std::string> notes;
    std::optional<WatchedProgram> program; ///< Absent for a training run of Halfwise's own.
};
HALFWISE_DECLARE_JSON(TrainingOutcome);

/// What the engine sends after each training step. All steps so far together make a `TrainingReport`.
struct TrainingStep {
    StepSummary summary;
    StepDetail detail;
    TrainingOutcome outcome;
};
HALFWISE_DECLARE_JSON(TrainingStep);

using StepListener = std::function<void(TrainingStep&)>;

/// The report of a training run, finished or not.
struct TrainingReport {
    Plan plan;
    TrainOptions options;
    std::vector<StepSummary> steps; ///< In their order. A long watched run keeps only some of its old steps.
    TrainingOutcome outcome;

    std::size_t stepCount() const { return steps.empty() ? 0 : steps.back().step + 1; }
    /// Returns the last of `steps` that is not after this step, or else the first. There must be one.
    const StepSummary& summaryAt(std::size_t step) const;
    bool isComplete() const;
    /// Returns true if the run is of a program that has ended in a failure, or was killed.
    bool hasProgramFailed() const { return outcome.program && !outcome.program->isRunning && !isComplete(); }
    std::vector<std::size_t> skippedSteps() const;
    std::optional<std::size_t> firstNonFiniteLoss() const;
    const Finding* firstError() const { return firstErrorIn(outcome.findings); }
    /// Returns the first error or else the first warning, or null if there is neither.
    const Finding* worstFinding() const;
    Severity worstSeverity() const;

    /// Returns the training run's name in a legend, such as "fp16, master weights, dynamic scale".
    std::string label() const;
    /// Describes what ran where, such as "50 steps of AdamW at a learning rate of 0.001 on cuda:0".
    std::string runDescription() const;
    const std::vector<std::string>& notes() const { return outcome.notes; }
    /// Sums up the training run in a sentence or two. For a breakdown it names the step, the phase and the module.
    std::string verdict() const;
};
/// Writes the JSON that `halfwise train --json` prints. Nothing reads it back.
void to_json(OrderedJson& json, const TrainingReport& value);

/// Calls `visit(name, member)` for each curve of a `StepSummary`. The names are those of the JSON and of a record.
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
