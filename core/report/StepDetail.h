#pragma once

#include "core/numeric/ExponentHistogram.h"
#include "core/numeric/Updates.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Statistics of some gradients of one training step, as the backward pass held them: multiplied by the loss scale.
struct GradientProfile {
    DType dtype = DType::Fp64; ///< The dtype of least range that any of the gradients passed through.
    std::uint64_t count = 0;
    std::uint64_t zeros = 0;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    double absMax = 0;
    std::uint64_t compared = 0; ///< The number of gradient values known to be nonzero in fp32 or fp64.
    std::uint64_t flushed = 0;  ///< The number of `compared` values that were flushed to zero.
    double flushedNorm = 0;     ///< The share of the gradients' L2 norm that was flushed to zero.
    ExponentHistogram exponents;
    ExponentHistogram referenceExponents; ///< The binary exponents of the reference's unscaled gradients.

    /// Returns the share of non-zero gradients that were flushed to zero, or nothing if there was nothing to compare
    /// with.
    std::optional<double> flushedShare() const;
    /// Adds the counts of another profile. `flushedNorm` becomes the larger of the two.
    void merge(const GradientProfile& other);
};

/// What the backward pass and the optimiser did in one module, without its children.
struct ModuleTraining {
    GradientProfile parameters;
    GradientProfile activations; ///< The gradients that the module's own operations and boundary casts hand back.
    UpdateCounts updates;

    GradientProfile gradients() const;
    void merge(const ModuleTraining& other);
};

/// Everything that one training step measured in each module, in tree order.
struct StepDetail {
    std::vector<ModuleReport> forward;
    std::vector<ModuleTraining> backward;
};
/// Converts a `StepDetail` to and from JSON: an array of numbers for each module, without its name and dtype.
HALFWISE_DECLARE_JSON(StepDetail);

/// Returns whichever of two plan dtypes has the smaller range, and so overflows and flushes to zero first.
DType ofLessRange(DType a, DType b);

// The next two functions call `visit(name, member)` for each measure of a module. The names are those of a record's
// datasets, and must not change.

template <class Module, class Visit>
void forEachActivationMeasure(Module& module, const Visit& visit)
{
    visit("activations/order", module.order);
    visit("activations/abs_max", module.absMax);
    visit("activations/abs_min", module.absMin);
    visit("activations/rms", module.rms);
    visit("activations/reference_abs_max", module.referenceAbsMax);
    visit("activations/inf", module.infinities);
    visit("activations/nan", module.nans);
    visit("activations/overflow", module.overflow);
    visit("activations/underflow", module.underflow);
}

template <class Detail, class Visit>
void forEachMeasure(Detail& detail, std::size_t module, const Visit& visit)
{
    forEachActivationMeasure(detail.forward[module], visit);
    const auto visitProfile = [&](const std::string& group, auto& profile) {
        visit(group + "dtype", profile.dtype);
        visit(group + "count", profile.count);
        visit(group + "zeros", profile.zeros);
        visit(group + "inf", profile.infinities);
        visit(group + "nan", profile.nans);
        visit(group + "abs_max", profile.absMax);
        visit(group + "compared", profile.compared);
        visit(group + "flushed", profile.flushed);
        visit(group + "flushed_norm", profile.flushedNorm);
        visit(group + "exponents", profile.exponents);
        visit(group + "reference_exponents", profile.referenceExponents);
    };
    visitProfile("parameter_gradients/", detail.backward[module].parameters);
    visitProfile("activation_gradients/", detail.backward[module].activations);
    auto& updates = detail.backward[module].updates;
    visit("updates/meant", updates.meant);
    visit("updates/lost", updates.lost);
    visit("updates/spoilt", updates.nonFinite);
    visit("updates/stalled", updates.stalled);
    visit("updates/squares", updates.squares);
    visit("updates/lost_squares", updates.lostSquares);
}

} // namespace halfwise
