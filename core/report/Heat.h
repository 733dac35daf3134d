#pragma once

// What the heat maps of the window and of the HTML report share.

#include "core/report/RunReport.h"

namespace halfwise {

/// The exponents to show, from the first to one before the second. fp16's range is always among them, as a yardstick.
/// Masks and stray tiny values are left out, since they would squeeze the rest.
std::pair<int, int> shownExponents(std::span<const ModuleReport* const> modules);

/// For each exponent in that range, how dark to draw these modules in one column: 0 for no value, then from just above
/// 0 for a millionth of a module's values to 1 for all of them. The darkest module counts, so that none is lost.
std::vector<double> heatOf(std::span<const ModuleReport* const> modules, std::pair<int, int> exponents);

} // namespace halfwise
