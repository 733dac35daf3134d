#pragma once

#include "core/graph/Program.h"
#include "core/report/Measurement.h"

#include <set>

namespace halfwise {

/// The least magnitude that model code writes to mean "minus infinity". It may be a true value, so unlike
/// `kMaskedBelow` it excuses an overflow and does not hide the value from ranges and errors.
constexpr double kMaskConstant = -1e9;

/// Whether the values reach beyond `limit`, other than by a mask.
inline bool reachesBeyond(const Statistics& values, double limit)
{
    return values.max > limit || (values.min < -limit && values.min > kMaskConstant);
}

/// One batch's pass under the plan, beside the reference's if there is one.
struct MeasuredPass {
    const Program& program;
    const PassMeasurement& steps;
    const Program* referenceProgram = nullptr;
    const PassMeasurement* referenceSteps = nullptr;
    const Counterparts* counterparts = nullptr;
    bool spoilsOutputs = false; ///< the outputs hold inf or NaN, and no reference shows that they should
    DType referenceDType = DType::Fp32;

    const StepMeasurement* referenceOf(std::size_t step) const;
    /// How many values the step made infinite, which neither its operands nor the reference explain.
    std::uint64_t overflowsAt(std::size_t step) const;
    /// The keys of the calls in which that happened.
    std::set<std::size_t> overflowingCalls() const;
};

} // namespace halfwise
