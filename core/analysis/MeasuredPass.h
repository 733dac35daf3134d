#pragma once

#include "core/analysis/Differences.h"
#include "core/analysis/Measurement.h"
#include "core/graph/Program.h"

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

/// What a run measures of a pass beside its steps: its inputs, its choices and its outputs.
struct PassEnds {
    /// An operation that PyTorch refused after a choice had changed. The pass then has no outputs.
    struct Refusal {
        std::size_t step;
        std::string message;
    };

    const std::vector<BatchInput>* inputs = nullptr;
    const std::vector<std::size_t>* storages = nullptr; ///< by slot: the first slot that shares its memory
    std::vector<InputCast> casts;
    std::vector<MeasuredChoice> choices;
    std::vector<MeasuredOutput> outputs;
    std::optional<Refusal> refusal;
    bool spoilsLoss = false; ///< the loss is inf or NaN, and the reference's is not
};

/// One batch's pass under the plan, beside the reference's if there is one.
struct MeasuredPass {
    const Program& program;
    const PassMeasurement& steps;
    const Program* referenceProgram = nullptr;
    const PassMeasurement* referenceSteps = nullptr;
    const Counterparts* counterparts = nullptr;
    bool spoilsOutputs = false; ///< the outputs hold inf or NaN, and no reference shows that they should
    DType referenceDType = DType::Fp32;
    const PassEnds* ends = nullptr; ///< null in training

    const StepMeasurement* referenceOf(std::size_t step) const;
    /// How many values the step made infinite, which neither its operands nor the reference explain.
    std::uint64_t overflowsAt(std::size_t step) const;
    /// The keys of the calls in which that happened.
    std::set<std::size_t> overflowingCalls() const;
};

} // namespace halfwise
