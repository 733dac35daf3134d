#pragma once

// What a run comes to, in the parts that the window, the terminal and the HTML report all show.

#include "core/report/RunReport.h"

namespace halfwise {

/// An output whose relative error, or share of changed values, exceeds this is reported.
constexpr double kDoubtfulOutputError = 0.1;

/// Whether a plan is safe, why, and at what cost. Each text is made of whole sentences.
struct Verdict {
    enum class Safety { Safe, Doubtful, Unsafe, Unjudged };

    explicit Verdict(const RunReport& report);

    Safety safety;
    std::string cause; ///< The first cause of trouble, or that nothing overflows.
    std::string cost;  ///< What the plan does to the outputs and the loss.
};

/// Returns "Safe", "Not safe" and so on.
std::string_view safetyName(Verdict::Safety safety);
/// Returns the severity whose colour a verdict takes, or nothing for a safe one.
std::optional<Severity> severityOf(Verdict::Safety safety);

} // namespace halfwise
