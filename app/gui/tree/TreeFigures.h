#pragma once

#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/state/RunState.h"
#include "app/gui/state/plan/PlanState.h"

namespace halfwise {

/// Computes the tree's Peak, Headroom and Error columns. A tensor's figures come from its values. A module's are the
/// worst of its subtree's activations or, before the first run, of its subtree's weights.
class TreeFigures
{
public:
    struct Figures {
        std::optional<double> peak;
        std::optional<double> headroom;
        std::optional<double> error;
        std::set<DType> resultDTypes; ///< The dtypes of the finite, non-zero results in a module's subtree.
        bool hasResults = false;      ///< True if the run measured any result in a module's subtree.
    };

    TreeFigures(const ModelState& modelState, const PlanState& plan, const RunState& run, const WeightScan& scan)
        : m_modelState(modelState), m_plan(plan), m_run(run), m_scan(scan)
    {
    }

    Figures of(Item item) const;
    void forget() { m_modules.clear(); }

private:
    void gather() const;

    const ModelState& m_modelState;
    const PlanState& m_plan;
    const RunState& m_run;
    const WeightScan& m_scan;
    mutable std::vector<Figures> m_modules; ///< Each module's peak, headroom and error, computed when first needed.
};

} // namespace halfwise
