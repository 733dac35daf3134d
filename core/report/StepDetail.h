#pragma once

#include "core/numeric/ExponentHistogram.h"
#include "core/numeric/Updates.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Some gradients of one step, as the backward pass held them: times the loss scale.
struct GradientProfile {
    DType dtype = DType::Fp64; ///< the one of least range that any of them passed through
    std::uint64_t count = 0;
    std::uint64_t zeros = 0;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    double absMax = 0;
    std::uint64_t compared = 0; ///< values that are known to be other than zero in a wide dtype
    std::uint64_t flushed = 0;  ///< those of them that were zero all the same
    double flushedNorm = 0;     ///< their share of the L2 norm
    ExponentHistogram exponents;
    ExponentHistogram referenceExponents; ///< without the scale

    /// Absent if there was nothing to compare with.
    std::optional<double> flushedShare() const;
    /// `flushedNorm` becomes the larger of the two.
    void merge(const GradientProfile& other);
};

/// What the backward pass and the optimiser did in one module, without its children.
struct ModuleTraining {
    GradientProfile parameters;
    GradientProfile activations; ///< what its own operations and boundary casts hand back
    UpdateCounts updates;

    GradientProfile gradients() const;
    void merge(const ModuleTraining& other);
};

/// Everything that one step measured in each module, in the order of the module tree.
struct StepDetail {
    std::vector<ModuleReport> forward;
    std::vector<ModuleTraining> backward;

    /// The modules' names and dtypes are left out, since they are those of every step.
    OrderedJson toJson() const;
    static StepDetail fromJson(const Json& json);
};

/// Whichever of two dtypes of a plan flushes and overflows first.
DType ofLessRange(DType a, DType b);

// These call `visit(name, member)` for each measure. Messages and records both follow them, so the names are a format.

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
    visit("updates/spoilt", updates.spoilt);
    visit("updates/stalled", updates.stalled);
    visit("updates/squares", updates.squares);
    visit("updates/lost_squares", updates.lostSquares);
}

} // namespace halfwise
