#pragma once

#include "core/report/Measurement.h"

namespace halfwise {

/// A place where a trial went wrong in a way that no estimate of rounding foresees.
struct Fault {
    std::size_t module; ///< at a boundary, the one that received the value
    std::string reason;
    bool isCast = false;
};

/// Where the inf and NaN in these slots were made, and where the model's code would take another branch.
std::vector<Fault> faultsIn(const Program& program, const PassMeasurement& measured,
                            const std::vector<std::size_t>& spoilt);

} // namespace halfwise
