#pragma once

#include "core/base/Json.h"
#include "core/numeric/ExponentHistogram.h"
#include "core/plan/Edit.h"
#include "core/report/FindingKind.h"
#include "core/report/RunOptions.h"

#include <functional>
#include <string>
#include <vector>

namespace halfwise {

enum class Severity { Error, Warning, Note };

std::string_view severityName(Severity severity);

/// The three parts of a training step.
enum class Phase { Forward, Backward, Optimizer };

/// When in a training run something happened first.
struct Moment {
    std::size_t step = 0;
    Phase phase = Phase::Forward;

    auto operator<=>(const Moment&) const = default; // NOLINT(modernize-use-nullptr): it misreads the comparison with 0
};

struct Finding {
    FindingKind kind = FindingKind::Overflow;
    Severity severity = Severity::Error;
    std::string module;
    std::string op;
    std::uint64_t count = 0; ///< values, summed over batches
    std::string source;
    std::string message;
    std::vector<std::string> alsoIn; ///< later modules in which the same line does the same
    std::string device;              ///< "cuda" or "cpu", if it holds on that one alone
    std::vector<Rule> fix;           ///< rules that removed it in a run, to be added to the plan
    Edits edits;                     ///< the proposal from which `fix` is made
    std::optional<Moment> moment;
    std::string code;                ///< the statement at `source`, where the capture holds it
    std::string replacement;         ///< for a repair, that statement in a form that PyTorch accepts
    std::vector<std::string> inputs; ///< the model's inputs whose cast is at fault

    OrderedJson toJson() const;
    static Finding fromJson(const Json& json);
    std::vector<std::string> modules() const;
    void addModule(const std::string& path);
    /// A few words in lower case, such as "values vanish in fc".
    std::string gist() const;
    /// A sentence on `alsoIn` with a space before it, or nothing.
    std::string spread() const;
};

/// Null if there is none.
const Finding* firstErrorIn(const std::vector<Finding>& findings);
/// Such as " under fp16 autocast on cuda:0", with the space before it.
std::string describeSetting(std::optional<DType> autocast, const std::string& device, bool exact);

/// What a run in a wide dtype says about one in a half dtype.
struct Prediction {
    DType dtype;
    Finding finding;
};

/// One tensor that the model returns, over all batches.
struct OutputReport {
    std::string name;
    bool isLoss = false;
    std::optional<double> error;   ///< the worst, of a floating one
    std::optional<double> changed; ///< of any other, the share of its values that differ from the reference's

    /// For a sentence: "logits", "output 1" or "the output".
    std::string label() const;
};

/// A relative error as a percentage of two digits.
std::string errorText(double error);

/// The fixes of all findings together, and what a run with them gave.
struct TriedFix {
    std::vector<Rule> rules;
    std::optional<double> error;
    bool safe = false; ///< no error remains
    std::uint64_t bytes = 0;
    bool verified = false; ///< that run was compared with PyTorch too
    std::vector<OutputReport> outputs;

    std::string outcome() const;
};

/// The comparison of an exact run with the live model in eager PyTorch.
struct Verification {
    std::optional<bool> equal; ///< absent if none was made
    bool retraced = false;     ///< the merged traces were wrong, and one of this very plan took their place
    std::string detail;        ///< what differs, or why nothing could be compared

    /// "Verified" or "Predicted", and a sentence that says what that means here.
    std::string_view mark() const { return equal.value_or(false) ? "Verified" : "Predicted"; }
    std::string sentence() const;
};

/// The magnitudes, other than zero, of the finite results that a module has in one dtype.
struct DTypeRange {
    DType dtype;
    double absMin;
    double absMax;
    double rms;
};

/// Ranges and counts cover the module's own operations and boundary casts, not its children's.
struct ModuleReport {
    std::string path;
    std::string type;
    DType dtype = DType::Fp32;
    std::optional<std::size_t> order; ///< its rank by first result, if it made any
    std::optional<double> absMax;
    std::optional<double> absMin; ///< the least magnitude that is not zero
    std::optional<double> rms;
    std::optional<double> referenceAbsMax;
    std::uint64_t infinities = 0; ///< among its results, whether made here or inherited
    std::uint64_t nans = 0;
    std::uint64_t overflow = 0;           ///< values that it made infinite
    std::uint64_t underflow = 0;          ///< values that it flushed to zero
    std::optional<double> error;          ///< of its results
    std::optional<double> ownError;       ///< the same, on the reference's arguments and children's results
    std::optional<double> inheritedError; ///< of its arguments
    std::optional<double> peak;           ///< `absMax` without masks, and without results in a wider dtype than its own
    /// How many times larger its results could be, each in its own dtype, leaving masks out. 0 after an overflow.
    std::optional<double> headroom;
    std::uint64_t values = 0;
    ExponentHistogram exponents; ///< empty unless the run was asked for details
    /// The narrowest dtype first. Autocast and the model's own casts give it results in other dtypes than its own.
    std::vector<DTypeRange> ranges;

    /// The dtype of its largest result, whose limits are the ones to hold `absMax` against.
    DType dtypeOfLargest() const;
    /// `absMax` for a table, with its dtype if that is not the module's: "1.2e9 in fp32".
    std::string largestText() const;
};

/// One call of an operator, or the casts at one boundary, over all batches.
struct OperationReport {
    std::string module;
    std::string op;
    std::string source;
    std::string code; ///< the statement at `source`, where the capture holds it
    DType dtype = DType::Fp32;
    std::uint64_t values = 0;
    std::optional<double> absMax;
    std::optional<double> referenceAbsMax;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    std::uint64_t overflow = 0;
    std::uint64_t underflow = 0;

    /// Such as "model.py:12  x = x + y", on one line.
    std::string line() const;
};
HALFWISE_DECLARE_JSON(OperationReport);

struct BatchReport {
    bool finite = true;
    std::optional<double> loss;
    std::optional<double> referenceLoss;
    std::optional<double> error;
};

/// What a run measured. The engine sends it as the same JSON that `halfwise run --json` prints.
struct RunReport {
    std::string device;
    bool exact = false;
    std::optional<DType> reference;
    std::vector<BatchReport> batches;
    std::vector<ModuleReport> modules; ///< in the order of the module tree
    std::vector<Finding> findings;     ///< in the order of execution
    std::vector<std::string> notes;
    std::vector<double> passSeconds;
    std::optional<DType> autocast;
    std::vector<PlanRepair> repairs; ///< also those for the device that the run does not stand for
    std::optional<TriedFix> fix;
    std::optional<std::vector<Prediction>> forecast; ///< absent unless the whole run was in fp32 or fp64
    Verification verification;
    std::vector<OperationReport> operations; ///< in the order of execution; empty unless it was asked for details
    std::vector<OutputReport> outputs;

    /// The modules that made a result, in the order of their first.
    std::vector<std::size_t> executionOrder() const;
    bool finite() const;
    /// The mean over batches.
    std::optional<double> loss() const;
    std::optional<double> referenceLoss() const;
    /// The worst over batches and outputs, a loss among them.
    std::optional<double> error() const;
    /// The same without a loss, unless the model returns nothing else or the loss is not finite.
    std::optional<double> resultError() const;
    /// Null if the plan is safe.
    const Finding* firstError() const { return firstErrorIn(findings); }
    /// The first error or, if that is a wrong result or choice, the first finding that may account for it.
    const Finding* firstCause() const;
    /// Whether it ran on the made-up inputs of an exported program, so that it says nothing about real ones.
    bool ranOnPlaceholders() const;
    /// Whether anything short of an error deserves a look.
    bool hasWarnings() const;
    /// A sentence on the first cause, and one on the outputs.
    std::string verdict() const;
    /// A sentence with each output's error, the worst first. Empty unless several have one.
    std::string errorsByOutput() const;
    /// A sentence or two on the forecast, if there is one.
    std::string outlook() const;
    /// Such as "4 batches on cuda:0".
    std::string circumstances() const;

    /// The proposals go from the engine to its client, and no further.
    OrderedJson toJson(bool withEdits = false) const;
    static RunReport fromJson(const Json& json);
};

/// Hears of a run's ranges, errors and losses as soon as they are measured, in a report that has no findings yet.
using PreviewListener = std::function<void(const RunReport&)>;

/// The larger of two errors, where NaN is larger than any number and no value is smaller.
std::optional<double> worseError(std::optional<double> a, std::optional<double> b);

} // namespace halfwise
