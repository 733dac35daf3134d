#pragma once

#include "core/analysis/Measurement.h"

#include <set>

namespace halfwise {

/// A place where a trial went wrong in a way that no estimate of rounding foresees.
struct Fault {
    std::size_t step;
    std::size_t module; ///< at a boundary, the one that received the value
    std::string reason;
    bool isCast = false;
    bool isSequel = false;       ///< it made NaN of an infinity, which may be another's fault
    bool isChoice = false;       ///< it computes the scores of a choice that has changed an output
    std::string line;            ///< of the model's own code, with the operator; empty for any other
    std::set<std::size_t> peers; ///< the modules that run that line too, where the first fault hides any further one
};

/// Where the inf and NaN in these slots were made, and where the model's code would take another branch.
std::vector<Fault> faultsIn(const Program& program, const PassMeasurement& measured,
                            const std::vector<std::size_t>& spoilt);

} // namespace halfwise
