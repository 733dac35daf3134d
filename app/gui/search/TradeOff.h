#pragma once

#include "core/report/SearchReport.h"

namespace halfwise {

/// What the plans of a search are plotted by, against their sizes.
struct TradeOff {
    std::string quantity = "Error"; ///< "Error", "KL" or the name of the user's metric.
    bool isLogarithmic = true;
    /// By `SearchReport::tried` and then `frontier`. Absent for a plan that has no figure of this quantity.
    std::vector<std::optional<double>> values;

    static TradeOff of(const SearchReport& report);
};

/// Returns sentences on a plan's results, or on its estimate if it has not been run.
std::vector<std::string> linesAbout(const SearchReport& report, const Candidate& candidate);

} // namespace halfwise
