#pragma once

#include "core/base/Json.h"

#include <array>

namespace halfwise {

/// What a finding reports. Each kind has a row in `kFindingKinds`, and one in docs/debugging.md or docs/training.md.
/// docs/architecture.md says how to add a kind.
enum class FindingKind {
    Overflow,
    Nan,
    WeightOverflow,
    WeightDestroyed,
    ReferenceNonfinite,
    Underflow,
    PrecisionLoss,
    FormatLoss,
    ChoiceChanged,
    InputRounded,
    PathChanged,
    ModelRaises,
    ResultWrong,
    DTypeMismatch,
    NoKernel,
    ConstantOverflow,
    GradientUnderflow,
    UpdateLost,
    OptimizerNonfinite,
    OverflowAhead,
    MetricChanged,
    RequirementUnmet,
    Count, ///< The number of kinds. No finding has this value.
};
HALFWISE_DECLARE_JSON(FindingKind);

/// The usual fix for a finding of a training run. Unlike the fix of a forward run's finding, it has not been tried.
enum class TrainingFix { MasterWeights, DynamicScale, NoAutocast };

/// One row of `kFindingKinds`: all that reports, verdicts and the window need to know about a kind of finding.
struct FindingKindInfo {
    /// How the verdict and the list of findings treat a kind.
    enum class Role {
        Plain,
        FiniteCause,    ///< The finding can explain a result that is finite but wrong.
        Consequence,    ///< The verdict names the first `FiniteCause` in place of this finding, if there is one.
        ReferenceFails, ///< The reference has inf or NaN too, so distances from it mean nothing.
        Repair,         ///< PyTorch would raise. The finding shows the source line and its replacement.
        TrainingOnly,   ///< Only a training run reports the kind.
    };

    FindingKind kind;
    std::string_view key; ///< The finding kind's name in JSON, in records and on the terminal.
    /// A few words that describe the finding in a sentence. {module} and {inputs} stand for those of the finding.
    std::string_view gist;
    Role role = Role::Plain;
    /// How the verdict begins if the finding is the first cause, with {module} and {reference} filled in. Empty stands
    /// for "The result is wrong: " and the gist.
    std::string_view headline;
    /// The kind of finding that can cause this one. The verdict names it if a run's first finding is of that kind.
    std::optional<FindingKind> causedBy;
    std::optional<TrainingFix> trainingFix;
    bool countsWeights = false; ///< True if `Finding::count` counts weights, and is not summed over training steps.
};

/// Returns the row of `kFindingKinds` for a kind.
const FindingKindInfo& infoOf(FindingKind kind);

/// The table of finding kinds, with a row for each enumerator of `FindingKind`.
inline constexpr auto kFindingKinds = [] {
    using enum FindingKind;
    using enum FindingKindInfo::Role;
    return std::to_array<FindingKindInfo>({
        {Overflow, "overflow", "values overflow in {module}", Plain, "First overflow in {module}"},
        {Nan, "nan", "NaN is made in {module}", Plain, "First NaN in {module}"},
        {.kind = WeightOverflow,
         .key = "weight_overflow",
         .gist = "weights overflow in {module}",
         .headline = "First overflow in {module}",
         .countsWeights = true},
        {WeightDestroyed, "weight_destroyed", "a weight is destroyed in {module}"},
        {ReferenceNonfinite, "reference_nonfinite", "the reference makes inf or NaN in {module}", ReferenceFails,
         "The model fails in {reference} too, first in {module}"},
        {Underflow, "underflow", "values vanish in {module}", FiniteCause},
        {PrecisionLoss, "precision_loss", "precision is lost in {module}", FiniteCause},
        {FormatLoss, "format_loss", "low-bit formats lose too much, most in {module}", FiniteCause},
        {.kind = ChoiceChanged,
         .key = "choice_changed",
         .gist = "choices change in {module}",
         .role = FiniteCause,
         .causedBy = InputRounded},
        {InputRounded, "input_rounded", "the input {inputs} loses digits that the model needs", FiniteCause},
        {PathChanged, "path_changed", "a branch would change in {module}", FiniteCause},
        {ModelRaises, "model_raises", "the model's own code raises", Plain, "The model raises under this plan"},
        {ResultWrong, "result_wrong", "the result is far off", Consequence, "The result is wrong"},
        {DTypeMismatch, "dtype_mismatch", "PyTorch would raise in {module}", Repair},
        {NoKernel, "no_kernel", "PyTorch would raise in {module}", Repair},
        {ConstantOverflow, "constant_overflow", "PyTorch would raise in {module}", Repair,
         "First overflow in {module}"},
        {.kind = GradientUnderflow,
         .key = "gradient_underflow",
         .gist = "gradients vanish in {module}",
         .role = TrainingOnly,
         .trainingFix = TrainingFix::DynamicScale},
        {.kind = UpdateLost,
         .key = "update_lost",
         .gist = "updates are rounded away in {module}",
         .role = TrainingOnly,
         .trainingFix = TrainingFix::MasterWeights},
        {.kind = OptimizerNonfinite,
         .key = "optimizer_nonfinite",
         .gist = "the optimiser overflows in {module}",
         .role = TrainingOnly,
         .trainingFix = TrainingFix::MasterWeights},
        {OverflowAhead, "overflow_ahead", "values grow toward their limit in {module}", TrainingOnly},
        {MetricChanged, "metric_changed", "a metric changes beyond the noise"},
        {RequirementUnmet, "requirement_unmet", "a requirement is not met"},
    });
}();
static_assert(kFindingKinds.size() == static_cast<std::size_t>(FindingKind::Count), "Each kind needs one row.");

} // namespace halfwise
