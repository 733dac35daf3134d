#pragma once

#include "core/analysis/MeasuredPass.h"

#include <functional>

namespace halfwise {

/// A step at which a pass goes wrong, and by how much: a relative error, a share of choices, or infinity for NaN.
struct Symptom {
    std::size_t step;
    double error;
};

/// Runs the reference with nothing rounded but this input, up to and through a step of the plan's program. Returns, by
/// those steps, the error of each operation's and each call's results.
using ErrorsFromInput = std::function<std::map<std::size_t, double>(const InputCast&, std::size_t lastStep)>;

/// An input whose cast alone brings about some of a pass's symptoms.
struct RoundedInput {
    const InputCast* cast;
    std::optional<Symptom> magnifier; ///< the operation at which its error leaps; absent if the cast itself is coarse
    std::set<std::size_t> explained;  ///< the steps of those symptoms
    bool leadsToNan = false;          ///< or to infinity
};

/// It runs nothing unless there is a symptom that an input with an inexact cast leads to.
std::vector<RoundedInput> findRoundedInputs(const MeasuredPass& pass, const std::vector<Symptom>& symptoms,
                                            const ErrorsFromInput& errorsFrom);

} // namespace halfwise
