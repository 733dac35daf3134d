#pragma once

#include "core/analysis/Measurement.h"

#include <set>

namespace halfwise {

/// A step at which a plan made inf or NaN, or changed a branch or a choice. A search's estimates cannot foresee these.
struct FailureSite {
    std::size_t step;
    std::size_t module; ///< The module in which the plan failed or, for a boundary's cast, the one that got the value.
    std::string reason;
    bool isCast = false;
    bool followsInfinity = false; ///< True if the step made NaN from an infinity, which another step may have caused.
    bool isChoice = false;        ///< True if the step computes the scores of a choice that has changed an output.
    std::string line;             ///< The failing source line and operator, or empty outside the model's own code.
    std::set<std::size_t> peers;  ///< All modules that run the failing source line, and so may fail in the same way.
};

/// Returns the steps that made the inf and NaN in the given slots, and those at which the model's code would take
/// another branch.
std::vector<FailureSite> findFailureSites(const Program& program, const PassMeasurement& measured,
                                          const std::vector<std::size_t>& nonFiniteSlots);

} // namespace halfwise
