#pragma once

// Each is an <svg> element that takes its colours from the page's style sheet, or empty if there is nothing to draw.

#include "core/report/TrainingReport.h"

namespace halfwise {

std::string heatChart(const RunReport& report);
std::string errorChart(const RunReport& report);
std::string lossChart(const TrainingReport& report);

} // namespace halfwise
