#pragma once

// What a run comes to, in the parts that the window, the terminal and the HTML report all show.

#include "core/report/RunReport.h"

namespace halfwise {

/// Whether a plan is safe, why, and at what cost. Each text is made of whole sentences.
struct Verdict {
    enum class Safety { Safe, Doubtful, Unsafe, Unjudged };

    explicit Verdict(const RunReport& report);

    Safety safety;
    std::string cause; ///< The first cause of trouble, or that nothing overflows.
    std::string cost;  ///< What the plan does to the outputs and the loss.

    /// Returns "Safe", "Not safe" and so on.
    std::string_view heading() const;
};

/// A finding, and the findings that only follow from it or that its fix removes too. All are indices in their list.
struct Cause {
    std::size_t finding;
    std::vector<std::size_t> followOns;
};

/// Groups findings under their causes. Every finding appears once, and the causes of errors come first.
std::vector<Cause> causesIn(const std::vector<Finding>& findings);

/// Returns the findings with their fixes cleared, for a report that gives one fix for all.
std::vector<Finding> withoutFixes(std::vector<Finding> findings);

/// Formats a headroom: "12×", "none" after an overflow, and "ample" where a number would say no more.
std::string headroomText(double headroom);

} // namespace halfwise
