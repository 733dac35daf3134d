#pragma once

#include "core/report/RunReport.h"

#include <set>

namespace halfwise {

/// Returns the paths of the modules whose infinite results are no fault, as those of an attention mask are not. That is
/// so in a pass without overflow, NaN or an error. In any other it takes a reference, to show that the infinities
/// neither came from a fault nor left the module.
std::set<std::string> modulesWithHarmlessInfinities(const RunReport& report);

} // namespace halfwise
