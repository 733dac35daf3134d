#include "core/analysis/Measurement.h"

#include <algorithm>

namespace halfwise {

void Repair::addTo(std::vector<PlanRepair>& repairs, const Step& step, const ModuleTree& tree) const
{
    const PlanRepair repair{std::string(infoOf(kind).key), tree.modules()[step.module].path,
                            std::string(step.operatorName()), std::string(step.source)};
    if (step.call != 0 && std::find(repairs.begin(), repairs.end(), repair) == repairs.end())
        repairs.push_back(repair);
}

} // namespace halfwise
