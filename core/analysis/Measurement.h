#pragma once

#include "core/graph/Program.h"
#include "core/numeric/Statistics.h"
#include "core/report/FindingKind.h"

#include <string>
#include <vector>

namespace halfwise {

/// Values that flush to zero deserve a word once they held this share of a result's L2 norm.
constexpr double kNotableFlushedShare = 0.01;

/// What a step did to its values, from comparing its result with the same work done in a wider dtype.
struct CloseLook {
    bool finiteOperands = true;
    bool nanOperands = false;
    std::uint64_t roundedToInfinity = 0;
    std::uint64_t flushedToZero = 0;
    double peak = 0;         ///< the largest finite magnitude of the wide result
    double flushedShare = 0; ///< of the wide result's L2 norm
};

/// A change that let a step run where PyTorch would raise.
struct Repair {
    FindingKind kind;    ///< One of the kinds whose role is `Repair`.
    std::string refusal; ///< what PyTorch says, or would say on a GPU
    std::string remedy;
    std::string device;          ///< "cuda" or "cpu", if the other one accepts the call
    std::vector<DType> operands; ///< of the floating ones
    std::uint64_t values = 0;    ///< in the first of them
    bool isFinding = true;       ///< false if it concerns only a device that the run does not stand for
    DType dtype = DType::Fp32;   ///< that the operands were cast to, or that the constants had to fit
    DType result = DType::Fp32;  ///< the module's, which the result of mixed operands was cast to
    bool writes = false;

    /// Unless it is there already.
    void addTo(std::vector<PlanRepair>& repairs, const Step& step, const ModuleTree& tree) const;
};

/// One step of one pass.
struct StepMeasurement {
    Statistics results; ///< over all of its floating results
    DType dtype = DType::Fp32;
    std::optional<CloseLook> look; ///< taken where a result holds inf or NaN, or zeros that may be new
    std::vector<Repair> repairs;
    bool computes = false; ///< false if it only moves or selects values, and so rounds none
    bool guardFailed = false;
    bool narrowsFp64 = false;       ///< an operation that made a narrower result from an fp64 operand
    std::optional<double> error;    ///< at a boundary: the distance from the reference of what passes it
    std::optional<double> ownError; ///< on leaving: the same, where all that the call was given came from the reference
};

using PassMeasurement = std::vector<StepMeasurement>;

} // namespace halfwise
