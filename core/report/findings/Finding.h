#pragma once

#include "core/base/Moment.h"
#include "core/plan/edits/Edit.h"
#include "core/report/findings/FindingKind.h"

namespace halfwise {

/// How bad a finding is, from worst to mildest. An error makes a plan unsafe.
enum class Severity { Error, Warning, Note };

std::string_view severityName(Severity severity);

/// One cause of trouble under a plan, with the place where it arises and its fix.
struct Finding {
    FindingKind kind = FindingKind::Overflow;
    Severity severity = Severity::Error;
    std::string module;
    std::string op;
    std::uint64_t count = 0; ///< The number of values affected, summed over batches.
    std::string source;
    std::string message;
    std::vector<std::string> alsoIn; ///< Later modules in which the same source line has the same effect.
    std::string device;              ///< "cuda" or "cpu" if the finding holds on that device alone.
    Fix fix;                         ///< What removed the finding when it was added to the plan.
    Edits edits;                     ///< The proposed edits, which become `fix` once a run has confirmed them.
    std::optional<Moment> moment;    ///< The training step and phase that first showed it. Absent in a forward run.
    std::string code;                ///< The text of the Python statement at fault, if the capture holds it.
    std::string replacement;         ///< For a repair, the statement rewritten so that PyTorch accepts it.
    std::vector<std::string> inputs; ///< The model's inputs whose cast causes the finding.
    std::optional<std::size_t> rank; ///< The process of a watched program in which the finding began.
    /// For a watched backward pass, the forward line that the fault belongs to. `source` is the same unless the
    /// backward code is the program's own.
    std::string forwardSource;
    std::optional<std::size_t> limitStep; ///< The step at which a growing peak will reach its dtype's limit.

    /// Returns the paths of all modules that the finding names: `module`, then `alsoIn`.
    std::vector<std::string> modules() const;
    /// Adds a module to `alsoIn`, unless the finding names it already.
    void addModule(const std::string& path);
    /// Describes the finding in a few lower-case words, such as "values vanish in fc".
    std::string gist() const;
    /// Returns a space and a sentence that names the finding's further modules, or an empty string if it has none.
    std::string alsoInSentence() const;
};
HALFWISE_DECLARE_JSON(Finding);

/// Returns a finding's JSON with its proposed edits, which only go from the engine to its client.
OrderedJson toEngineJson(const Finding& finding);

/// Returns the first finding that is an error, or null.
const Finding* firstErrorIn(const std::vector<Finding>& findings);
/// Returns the first finding whose kind has the given role, or null.
const Finding* firstWithRole(const std::vector<Finding>& findings, FindingKindInfo::Role role);

/// A finding that a run in fp32 or fp64 predicts for a run in the half dtype `dtype`.
struct Prediction {
    DType dtype = DType::Fp16;
    Finding finding;
};

} // namespace halfwise
