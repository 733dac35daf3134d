#pragma once

#include "core/numeric/ExponentHistogram.h"
#include "core/numeric/Updates.h"
#include "core/plan/tree/ModuleTree.h"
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

    /// Adds the measurements of another batch, rank or step: counts are summed, and extremes kept. Either may lack the
    /// last modules.
    void merge(StepDetail other);
};
/// Converts a `StepDetail` to and from JSON: an array of numbers for each module, without its name and dtype.
HALFWISE_DECLARE_JSON(StepDetail);

/// Returns a step's measurements in the order of `tree`'s modules, by their paths. A module that the step lacks has
/// none.
StepDetail arrangedFor(const ModuleTree& tree, StepDetail recorded);

/// The merged details of the steps from `first` to `last`.
struct DetailRow {
    std::size_t first = 0;
    std::size_t last = 0;
    StepDetail detail;
};

/// Returns whichever of two plan dtypes has the smaller range, and so overflows and flushes to zero first.
DType ofLessRange(DType a, DType b);

/// The name of a record's dataset, which must not change.
struct MeasureName {
    const char* group;
    const char* own;

    std::string path() const { return std::string(group) + '/' + own; }
};

// The next two functions call `visit(name, member)` for each measure of a module.

template <class Module, class Visit>
void forEachActivationMeasure(Module& module, const Visit& visit)
{
    const auto activation = [&](const char* name, auto& measure) { visit(MeasureName{"activations", name}, measure); };
    activation("order", module.order);
    activation("abs_max", module.absMax);
    activation("abs_min", module.absMin);
    activation("rms", module.rms);
    activation("reference_abs_max", module.referenceAbsMax);
    activation("peak", module.peak);
    activation("headroom", module.headroom);
    activation("inf", module.infinities);
    activation("nan", module.nans);
    activation("overflow", module.overflow);
    activation("underflow", module.underflow);
}

template <class Detail, class Visit>
void forEachMeasure(Detail& detail, std::size_t module, const Visit& visit)
{
    forEachActivationMeasure(detail.forward[module], visit);
    const auto visitProfile = [&](const char* group, auto& profile) {
        visit(MeasureName{group, "dtype"}, profile.dtype);
        visit(MeasureName{group, "count"}, profile.count);
        visit(MeasureName{group, "zeros"}, profile.zeros);
        visit(MeasureName{group, "inf"}, profile.infinities);
        visit(MeasureName{group, "nan"}, profile.nans);
        visit(MeasureName{group, "abs_max"}, profile.absMax);
        visit(MeasureName{group, "compared"}, profile.compared);
        visit(MeasureName{group, "flushed"}, profile.flushed);
        visit(MeasureName{group, "flushed_norm"}, profile.flushedNorm);
        visit(MeasureName{group, "exponents"}, profile.exponents);
        visit(MeasureName{group, "reference_exponents"}, profile.referenceExponents);
    };
    visitProfile("parameter_gradients", detail.backward[module].parameters);
    visitProfile("activation_gradients", detail.backward[module].activations);
    auto& updates = detail.backward[module].updates;
    visit(MeasureName{"updates", "meant"}, updates.meant);
    visit(MeasureName{"updates", "lost"}, updates.lost);
    visit(MeasureName{"updates", "spoilt"}, updates.nonFinite);
    visit(MeasureName{"updates", "stalled"}, updates.stalled);
    visit(MeasureName{"updates", "squares"}, updates.squares);
    visit(MeasureName{"updates", "lost_squares"}, updates.lostSquares);
}

} // namespace halfwise
