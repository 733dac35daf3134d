#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/watch/StepHistory.h"

#include <map>

namespace halfwise {

/// Finds the modules whose peaks grow steadily toward the limit of their dtype, and says when they will get there.
class PeakGrowth
{
public:
    /// Looks at a module whose headroom has just been added to the history. `dtype` is the one whose limit it nears.
    void update(const StepHistory& history, std::size_t module, std::size_t step, double headroom, DType dtype);
    /// Returns one warning, for the module that gets there first, with the others in `alsoIn`. Forecasts that the steps
    /// up to `step` have belied are left out.
    std::optional<Finding> finding(const ModuleTree& tree, std::size_t step) const;

private:
    struct Range {
        double largest = 0;         ///< The module's largest headroom so far.
        double examined = HUGE_VAL; ///< Its headroom when its growth was last examined.
    };

    struct Forecast {
        std::size_t firstStep; ///< The step that first showed the growth.
        std::size_t from;      ///< The first step of the stretch that the forecast rests on.
        std::size_t step;      ///< The last step of that stretch.
        double fromHeadroom;
        double headroom;
        std::size_t limitStep;
        DType dtype;

        bool holdsAt(std::size_t now) const;
    };

    std::vector<Range> m_ranges;
    std::map<std::size_t, Forecast> m_forecasts;
};

} // namespace halfwise
