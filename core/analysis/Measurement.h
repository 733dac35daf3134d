#pragma once

#include "core/graph/Program.h"
#include "core/numeric/Statistics.h"
#include "core/report/findings/FindingKind.h"

#include <string>
#include <vector>

namespace halfwise {

/// An underflow is reported if the values flushed to zero held more than this share of the tensor's L2 norm.
constexpr double kNotableFlushedShare = 0.01;

/// What a step lost to overflow and underflow, found by comparing its result with the same work in a wider dtype.
struct StepDiagnosis {
    bool finiteOperands = true;
    bool nanOperands = false;
    std::uint64_t roundedToInfinity = 0;
    std::uint64_t flushedToZero = 0;
    double peak = 0;         ///< The largest finite magnitude of the result in the wider dtype.
    double flushedShare = 0; ///< The share of the result's L2 norm that was flushed to zero.
};

/// A change that let a step run where PyTorch would raise.
struct Repair {
    FindingKind kind;    ///< One of the kinds whose role is `Repair`.
    std::string refusal; ///< The error that PyTorch raises, or would raise on a GPU.
    std::string action;
    std::string device;          ///< "cuda" or "cpu" if PyTorch raises on that device alone.
    std::vector<DType> operands; ///< The dtypes of the refused call's floating operands.
    std::uint64_t values = 0;    ///< The element count of the repaired call's first floating operand.
    bool isFinding = true;       ///< False if only the CPU raises in a stand-in run, or only CUDA in an exact one.
    DType dtype = DType::Fp32;   ///< The dtype that the repair cast the operands to, or clamped constants to fit.
    DType result = DType::Fp32;  ///< The module's dtype, to which a repair of mixed dtypes casts the call's result.
    bool writes = false;

    /// Adds this repair of `step` to a plan's list of repairs, unless the list has it already.
    void addTo(std::vector<PlanRepair>& repairs, const Step& step, const ModuleTree& tree) const;
};

/// What the engine measured at one step of one pass.
struct StepMeasurement {
    Statistics results; ///< The statistics of all floating results of the step together.
    DType dtype = DType::Fp32;
    std::optional<StepDiagnosis> diagnosis; ///< What overflowed or underflowed, if a result has inf, NaN or zeros.
    std::vector<Repair> repairs;
    bool computes = false; ///< False if the step only moves or selects values, and so rounds none.
    bool guardFailed = false;
    bool narrowsFp64 = false;       ///< True if the step made a narrower result from an fp64 operand.
    std::optional<double> error;    ///< At a module boundary, the distance of the crossing tensors from the reference.
    std::optional<double> ownError; ///< On leaving a module, the error that it makes from the reference's inputs.
};

using PassMeasurement = std::vector<StepMeasurement>;

} // namespace halfwise
