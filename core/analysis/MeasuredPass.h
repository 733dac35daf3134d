#pragma once

#include "core/analysis/Differences.h"
#include "core/analysis/Measurement.h"
#include "core/graph/Program.h"
#include "core/numeric/Masks.h"

#include <set>

namespace halfwise {

/// Returns true if some value's magnitude exceeds `limit`, ignoring the huge negative values of an attention mask.
inline bool reachesBeyond(const Statistics& values, double limit)
{
    return values.max > limit || (values.min < -limit && values.min > kMaskConstant);
}

/// What a forward run measures of a pass besides its steps: its inputs, its choices and its outputs.
struct InferenceMeasurement {
    /// An operation at which PyTorch raised because a choice had changed. The pass then has no outputs.
    struct Refusal {
        std::size_t step;
        std::string message;
    };

    const std::vector<BatchInput>* inputs = nullptr;
    const std::vector<std::size_t>* storages = nullptr; ///< For each slot, the first slot that shares its memory.
    std::vector<InputCast> casts;
    std::vector<MeasuredChoice> choices;
    std::vector<MeasuredOutput> outputs;
    std::optional<Refusal> refusal;
    bool hasNonFiniteLoss = false; ///< True if the loss is inf or NaN, and the reference's is not.
};

/// The measurements of one batch's pass under the plan, with those of the reference if there is one.
struct MeasuredPass {
    const Program& program;
    const PassMeasurement& steps;
    const Program* referenceProgram = nullptr;
    const PassMeasurement* referenceSteps = nullptr;
    const Counterparts* counterparts = nullptr;
    bool hasNonFiniteOutputs = false; ///< True if the outputs hold inf or NaN that the reference's do not.
    DType referenceDType = DType::Fp32;
    const InferenceMeasurement* inference = nullptr; ///< The pass's inputs, choices and outputs. Null in training.

    const StepMeasurement* referenceOf(std::size_t step) const;
    /// Returns how many values a step made infinite, leaving out those that its operands or the reference explain.
    std::uint64_t overflowsAt(std::size_t step) const;
    /// Returns the module calls, as values of `Step::call`, in which some step overflows.
    std::set<std::size_t> overflowingCalls() const;
    /// Returns true if, after an overflow, a call hands a submodule finite values that are far from the reference's.
    /// The call's own result may hide that, as behind a bias, and the submodule has lost its input all the same.
    bool overflowMisleadsChildOf(std::size_t call) const;
};

} // namespace halfwise
