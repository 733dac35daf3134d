#pragma once

// The calculations that the heat maps of the window and of the HTML report share.

#include "core/report/RunReport.h"

namespace halfwise {

/// Returns the half-open range of exponents that a heat map of these modules shows. It always includes fp16's range,
/// and leaves out masks and stray tiny values, which would squeeze the rest.
std::pair<int, int> shownExponents(std::span<const ModuleReport* const> modules);

/// Returns how dark to draw each exponent in one heat map column for these modules: 0 for no value, then from just
/// above 0 for a millionth of a module's values to 1 for all of them. The darkest module decides.
std::vector<double> heatOf(std::span<const ModuleReport* const> modules, std::pair<int, int> exponents);

} // namespace halfwise
