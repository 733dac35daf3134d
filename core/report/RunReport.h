#pragma once

#include "core/base/SampleChoice.h"
#include "core/base/Text.h"
#include "core/report/ModuleReport.h"
#include "core/report/findings/Finding.h"
#include "core/report/findings/Verification.h"
#include "core/report/options/RunOptions.h"

#include <functional>

namespace halfwise {

/// How one tensor that the model returns compares with the reference's, over all batches.
struct OutputReport {
    std::string name;
    bool isLoss = false;
    std::optional<double> error;   ///< For a floating output, its worst relative error in any batch.
    std::optional<double> changed; ///< For an integer or boolean output, the share of its values that differ.

    /// Returns the output's name for a sentence: "logits", "output 1" or "the output".
    std::string label() const;
};

/// The fixes of all findings together, and the result of a run with them.
struct TriedFix {
    Fix changes;
    std::optional<double> error;
    bool safe = false; ///< True if the run with the fixes had no finding that is an error.
    std::uint64_t bytes = 0;
    bool verified = false; ///< True if the run with the fixes was verified on the live model too.
    std::vector<OutputReport> outputs;
    bool doubtful = false; ///< True if the run with the fixes had a warning, or other outputs than the live model.

    /// Describes the run with the fixes in a sentence or two.
    std::string outcome() const;
};

/// The loss and the worst output error of one batch.
struct BatchReport {
    bool finite = true;
    std::optional<double> loss;
    std::optional<double> referenceLoss;
    std::optional<double> error;
};

/// What a run of forward passes measured and found. Its JSON is what `halfwise run --json` prints and a record stores.
struct RunReport {
    std::string device;
    bool exact = false;
    std::optional<DType> reference;
    std::vector<BatchReport> batches;
    std::vector<ModuleReport> modules; ///< The measurements of each module, in tree order.
    std::vector<Finding> findings;     ///< The findings, in the order of execution.
    std::vector<std::string> notes;
    std::vector<double> passSeconds;        ///< The time of each pass that `RunOptions::repeat` adds.
    std::optional<double> firstPassSeconds; ///< With `repeat`, the time of the run's own pass, and of its reference.
    std::optional<DType> autocast;
    std::vector<PlanRepair> repairs; ///< The repairs that the plan needs, on a GPU or on the CPU.
    std::optional<TriedFix> fix;
    std::optional<std::vector<Prediction>> forecast; ///< What an fp32 or fp64 run predicts for fp16 and bf16.
    Verification verification;
    std::vector<OperationReport> operations; ///< Each operator call's figures, if `RunOptions::details` is set.
    std::vector<OutputReport> outputs;
    std::optional<SampleChoice> samples;

    /// Returns the indices of the modules that made a result, in the order of their first result.
    std::vector<std::size_t> executionOrder() const;
    /// Returns the reference's dtype as `--reference` takes it, which may be "none".
    std::string_view referenceName() const { return reference ? dtypeName(*reference) : "none"; }
    bool finite() const;
    /// Returns the mean loss over batches, if the model has a loss.
    std::optional<double> loss() const;
    std::optional<double> referenceLoss() const;
    /// Returns the worst error over batches and outputs, a loss included.
    std::optional<double> error() const;
    /// Returns the worst relative error of the outputs, counting a loss only if it is the sole output or not finite.
    std::optional<double> resultError() const;
    /// Returns the first finding that is an error, or null if the plan is safe.
    const Finding* firstError() const { return firstErrorIn(findings); }
    /// Returns the finding that the verdict blames: the first error, or the finding that may explain it. Null if safe.
    const Finding* firstCause() const;
    /// Returns true if the run used the made-up inputs of an exported program, and so says nothing about real ones.
    bool ranOnPlaceholders() const;
    /// Returns true if the run has a warning, outputs that are not finite or not PyTorch's, or only placeholder inputs.
    bool hasWarnings() const;
    /// Returns the `Verdict`'s safety as the JSON names it, such as "not_safe".
    std::string_view safetyKey() const;
    /// Returns the parts of the run's `Verdict` as one line.
    std::string verdict() const;
    /// Returns a sentence that lists the outputs' errors, worst first. It is empty unless several outputs have one.
    std::string errorsByOutput() const;
    /// Sums up the forecast in a sentence or two, or returns an empty string if the run has none.
    std::string forecastSummary() const;
    /// Describes what ran where, such as "4 batches on cuda:0".
    std::string runDescription() const;
};
HALFWISE_DECLARE_JSON(RunReport);

/// Returns a report's JSON with each finding's proposed edits, as the engine sends it to its client.
OrderedJson toEngineJson(const RunReport& report);

/// Receives a run's ranges, errors and losses as soon as they are measured, in a report that has no findings yet.
using PreviewListener = std::function<void(const RunReport&)>;

/// Describes where a run took place, such as " under fp16 autocast on cuda:0", with a leading space.
std::string describeSetting(std::optional<DType> autocast, const std::string& device, bool exact);
/// Returns the larger of two errors. NaN counts as larger than any number, and no value as smaller.
std::optional<double> worseError(std::optional<double> a, std::optional<double> b);

} // namespace halfwise
