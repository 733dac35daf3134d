#pragma once

#include <array>
#include <string_view>

namespace halfwise {

/// What a finding reports. Each kind has a row in `kFindingKinds`, and one in docs/findings.md or docs/training.md.
enum class FindingKind {
    Overflow,
    Nan,
    WeightOverflow,
    WeightDestroyed,
    ReferenceNonfinite,
    Underflow,
    PrecisionLoss,
    ChoiceChanged,
    InputRounded,
    PathChanged,
    ResultWrong,
    DTypeMismatch,
    NoKernel,
    ConstantOverflow,
    GradientUnderflow,
    UpdateLost,
    OptimizerNonfinite,
};

struct FindingKindInfo {
    /// How the verdict and the list of findings treat a kind.
    enum class Role {
        Plain,
        FiniteCause, ///< It can explain a result that is finite but wrong.
        Repair,      ///< PyTorch would raise. The finding shows the source line and its replacement.
    };

    FindingKind kind;
    std::string_view key; ///< The kind's name in JSON, in records and on the terminal.
    /// A few words for a sentence. {module} and {inputs} stand for those of the finding.
    std::string_view gist;
    Role role = Role::Plain;
    /// How the verdict begins if this is the first cause. Empty stands for "The result is wrong: " and the gist.
    std::string_view headline;
};

/// Returns the row of `kFindingKinds` for a kind.
const FindingKindInfo& infoOf(FindingKind kind);
/// Throws a bad-input error for a key that this release does not know.
FindingKind findingKindNamed(std::string_view key);

inline constexpr auto kFindingKinds = [] {
    using Kind = FindingKind;
    using Role = FindingKindInfo::Role;
    return std::to_array<FindingKindInfo>({
        {Kind::Overflow, "overflow", "values overflow in {module}", Role::Plain, "First overflow in {module}"},
        {Kind::Nan, "nan", "NaN is made in {module}", Role::Plain, "First NaN in {module}"},
        {Kind::WeightOverflow, "weight_overflow", "weights overflow in {module}", Role::Plain,
         "First overflow in {module}"},
        {Kind::WeightDestroyed, "weight_destroyed", "a weight is destroyed in {module}"},
        {Kind::ReferenceNonfinite, "reference_nonfinite", "the reference makes inf or NaN in {module}", Role::Plain,
         "The model fails in {reference} too, first in {module}"},
        {Kind::Underflow, "underflow", "values vanish in {module}", Role::FiniteCause},
        {Kind::PrecisionLoss, "precision_loss", "precision is lost in {module}", Role::FiniteCause},
        {Kind::ChoiceChanged, "choice_changed", "choices change in {module}", Role::FiniteCause},
        {Kind::InputRounded, "input_rounded", "the input {inputs} loses digits that the model needs",
         Role::FiniteCause},
        {Kind::PathChanged, "path_changed", "a branch would change in {module}", Role::FiniteCause},
        {Kind::ResultWrong, "result_wrong", "the result is far off", Role::Plain, "The result is wrong"},
        {Kind::DTypeMismatch, "dtype_mismatch", "PyTorch would raise in {module}", Role::Repair},
        {Kind::NoKernel, "no_kernel", "PyTorch would raise in {module}", Role::Repair},
        {Kind::ConstantOverflow, "constant_overflow", "PyTorch would raise in {module}", Role::Repair,
         "First overflow in {module}"},
        {Kind::GradientUnderflow, "gradient_underflow", "gradients vanish in {module}"},
        {Kind::UpdateLost, "update_lost", "updates are rounded away in {module}"},
        {Kind::OptimizerNonfinite, "optimizer_nonfinite", "the optimiser overflows in {module}"},
    });
}();

} // namespace halfwise
