#pragma once

// The charts of the HTML report. Each function returns an <svg> element that takes its colours from the page's style
// sheet, or an empty string if there is nothing to draw.

#include "core/report/TrainingReport.h"

namespace halfwise {

std::string heatChart(const RunReport& report);
std::string errorChart(const RunReport& report);
std::string lossChart(const TrainingReport& report);

} // namespace halfwise
