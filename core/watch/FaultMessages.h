#pragma once

// Puts what a probe has seen into findings.

#include "core/plan/training/OptimizerSettings.h"
#include "core/probe/Fault.h"
#include "core/report/findings/Finding.h"

namespace halfwise {

/// A fault of one rank, with the path of its module.
struct RankFault : probe::Fault {
    std::size_t rank = 0;
    std::string path;
};

/// Returns the error for a fault. Its message says what made the inf or NaN, but not what harm that did.
Finding findingFor(const RankFault& fault, const OptimizerSettings& optimizer);
/// Returns a sentence on the harm, such as "The gradients hold inf or NaN at step 5."
std::string effectOf(const probe::Fault& fault);

/// An exception that ended a program's call of PyTorch.
struct Refusal {
    std::size_t step = 0;
    Phase phase = Phase::Forward;
    int module = -1;
    std::string op; ///< Empty if no operator was seen to raise it.
    std::vector<DType> dtypes;
    std::string source;
    std::string code;
    std::string message;
};
HALFWISE_DECLARE_JSON(Refusal);

/// Returns the error for an exception that dtypes have caused, or nothing for any other. Its module is left empty.
std::optional<Finding> findingFor(const Refusal& refusal);

} // namespace halfwise
