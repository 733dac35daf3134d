#include "app/gui/widgets/WeightDamage.h"

#include "app/gui/widgets/Style.h"
#include "core/analysis/WeightFindings.h"
#include "core/base/Text.h"

namespace halfwise {

void showWeightDamage(Banner& banner, const std::vector<Finding>& damage, PlanState& plan)
{
    banner.display(Banner::tr("The plan destroys %1:%2")
                       .arg(qt(formatCount(damage.size(), "tensor", "tensors")), qt(listWeightFindings(damage))),
                   severityColor(Severity::Error), Banner::tr("Keep as Stored"), [&plan, rules = combinedFix(damage)] {
                       plan.append({.rules = rules}, Banner::tr("keep the destroyed tensors as stored"));
                   });
}

} // namespace halfwise
